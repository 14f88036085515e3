//! Reads at computed and strided places, which the wide CPU rungs gather.

use tilekiln::Tensor;

use crate::lane::{Lane, first_faults};
use crate::{Outcome, kernels};

pub fn check(lane: &Lane) -> Outcome {
    [(13, 150, 147), (5, 3, 70), (1, 1, 1), (4, 0, 19)].into_iter().try_for_each(|(rows, columns, count)| {
        [false, true].into_iter().try_for_each(|turned| compare(lane, [rows, columns], count, turned))
    })
}

/// A `turned` table is a view with its rows side by side.
fn compare(lane: &Lane, [rows, columns]: [usize; 2], count: usize, turned: bool) -> Outcome {
    let far = [i32::MIN, i32::MAX, 1 << 30, (1 << 30) + 1, 65537, 258, -255];
    let ids: Vec<i32> = (2..16).chain(-2..2).chain(far).cycle().take(count).collect();
    let elements: Vec<i32> = (1..=(rows * columns) as i32).collect();
    let shape = if turned { [columns, rows] } else { [rows, columns] };
    let (table, list) = (Tensor::from_slice(&lane.device, shape, &elements)?, lane.list(&ids)?);
    let view = if turned { table.view().permute([1, 0])? } else { table.view() };
    let results = lane.results(&[10, count], |y| kernels::lookups(&view, &list, y))?;
    let find = |row: i64, column: i64| {
        let inside = (0..rows as i64).contains(&row) && (0..columns as i64).contains(&column);
        inside
            .then(|| elements[if turned { column * rows as i64 + row } else { row * columns as i64 + column } as usize])
    };
    let get = |row, column| find(row, column).unwrap_or(0);
    let truths = |at: usize| {
        let (n, id, unsigned) = (at as i64, i64::from(ids[at]), i64::from(ids[at] as u32));
        [
            find(id, id >> 1).unwrap_or(ids[at]),
            get(1, unsigned),
            get((id as i8).into(), (id as u16).into()),
            get(1, 3 * n - 2),
            get(n, id),
            get(id, n),
            if (2..9).contains(&id) { get(0, id) } else { 0 },
            (get(unsigned, 0) > 40).into(),
            get(id, n),
            get(ids[0].into(), n),
        ]
    };
    first_faults(results.chunks(count).enumerate().map(|(row, got)| {
        let at = (0..count).find(|&at| got[at] != truths(at)[row])?;
        Some(format!("row {row} at {at} in a table of {shape:?} is {}, not {}", got[at], truths(at)[row]))
    }))
}
