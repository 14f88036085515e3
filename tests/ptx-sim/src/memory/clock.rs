//! What each thread knows to have happened.
//!
//! While only block and warp barriers order memory, three times say it all. Mbarriers, barriers for part of a block and
//! asynchronous operations make the order partial, so a kernel that has any of them also keeps vector clocks: each
//! thread has a [`View`], which synchronisation passes on. Lanes that have synchronised alike share one.

use super::history::Stamp;

/// The channels that a [`Stamp`] can name.
const MOST_CHANNELS: usize = 1024;

/// A sequence of events that finish in order, and whose end a thread learns of by waiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// The phases of the mbarrier at this address, with their TMA loads.
    Mbarrier(u64),
    /// The rounds of the barrier with this number.
    Barrier(usize),
    /// The reads of this warpgroup's wgmmas.
    Products(usize),
    /// The reads of this thread's TMA stores.
    StoreReads(usize),
    StoreWrites(usize),
}

/// What is known of a thread's ordinary access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    Done,
    /// It is done, and a proxy fence for shared memory came after it.
    FencedShared,
    FencedGlobal,
}

/// Each entry is a time, before which everything of its kind is known. Missing entries are zero.
#[derive(Clone, Default)]
pub struct View {
    /// By warp, fact and lane.
    threads: Vec<[[u32; 32]; 3]>,
    /// A warpgroup's four warps wait one by one, so a channel has four parts, and is known as far as all of them are.
    channels: Vec<[u32; 4]>,
}

/// Time starts at 1, and ticks at each synchronisation.
#[derive(Default)]
pub struct Clock {
    pub block_start: u32,
    pub block_barrier: u32,
    /// When the running warp's lanes last met.
    pub warp_barrier: u32,
    /// Empty unless the order is partial.
    warps: Vec<Knowledge>,
    channels: Vec<Channel>,
}

#[derive(Clone)]
struct Knowledge {
    /// Disjoint sets of lanes, with their views. These leave out a thread's own accesses.
    views: Vec<(u32, View)>,
    /// Each lane's latest proxy fences, for shared and for global memory.
    fences: [[u32; 32]; 2],
}

impl View {
    pub fn join(&mut self, other: &View) {
        self.threads.resize(self.threads.len().max(other.threads.len()), [[0; 32]; 3]);
        self.channels.resize(self.channels.len().max(other.channels.len()), [0; 4]);
        raise(self.threads.as_flattened_mut().as_flattened_mut(), other.threads.as_flattened().as_flattened());
        raise(self.channels.as_flattened_mut(), other.channels.as_flattened());
    }

    #[inline]
    pub fn knows(&self, access: Stamp, fact: Fact) -> bool {
        let Some(warp) = self.threads.get(access.thread() / 32) else { return false };
        let (times, time) = (&warp[fact as usize], access.time());
        match access.is_by_many() {
            true => times.iter().fold(true, |all, &known| all & (time < known)),
            false => time < times[access.thread() % 32],
        }
    }

    /// The time before which all of a channel's events have finished.
    #[inline]
    pub fn horizon(&self, channel: usize) -> u32 {
        self.channels.get(channel).map_or(0, |parts| parts.iter().copied().fold(u32::MAX, u32::min))
    }

    /// Moves the horizon of one part of a channel, or of all.
    pub fn advance(&mut self, channel: usize, part: Option<usize>, time: u32) {
        self.channels.resize(self.channels.len().max(channel + 1), [0; 4]);
        raise(&mut self.channels[channel][part.map_or(0..4, |part| part..part + 1)], &[time; 4]);
    }

    fn add_own(&mut self, warp: usize, lanes: u32, time: u32, fences: &[[u32; 32]; 2]) {
        self.threads.resize(self.threads.len().max(warp + 1), [[0; 32]; 3]);
        for (known, own) in self.threads[warp].iter_mut().zip([&[time; 32], &fences[0], &fences[1]]) {
            raise(known, &std::array::from_fn::<_, 32, _>(|lane| own[lane] * (lanes >> lane & 1)));
        }
    }
}

fn raise(times: &mut [u32], floors: &[u32]) {
    // Times fit in 28 bits, and the signed comparison is the one that every vector unit has.
    times.iter_mut().zip(floors).for_each(|(time, &floor)| *time = (*time as i32).max(floor as i32) as u32);
}

impl Clock {
    /// Starts a block, with views for `warps` warps: none if its order is total.
    pub fn restart(&mut self, time: u32, warps: usize) {
        (self.block_start, self.block_barrier) = (time, time);
        self.channels.clear();
        self.warps.clear();
        self.warps.resize_with(warps, || Knowledge { views: vec![(u32::MAX, View::default())], fences: [[0; 32]; 2] });
    }

    #[inline]
    pub fn is_partial(&self) -> bool {
        !self.warps.is_empty()
    }

    pub fn warps(&self) -> usize {
        self.warps.len()
    }

    /// The number of a channel within this block, if it has been used.
    pub fn find(&self, channel: Channel) -> Option<usize> {
        self.channels.iter().position(|&known| known == channel)
    }

    /// The same, with a new number if need be, unless there are too many.
    pub fn number(&mut self, channel: Channel) -> Option<usize> {
        self.find(channel).or_else(|| {
            self.channels.push(channel);
            (self.channels.len() <= MOST_CHANNELS).then(|| self.channels.len() - 1)
        })
    }

    /// The views of some lanes of a warp.
    #[inline]
    pub fn views(&self, warp: usize, lanes: u32) -> impl Iterator<Item = &View> {
        self.warps[warp].views.iter().filter(move |(members, _)| members & lanes != 0).map(|(_, view)| view)
    }

    /// The views of the threads that make an ordinary access.
    #[inline]
    pub fn views_of(&self, now: Stamp) -> impl Iterator<Item = &View> {
        self.views(now.thread() / 32, if now.is_by_many() { u32::MAX } else { 1 << (now.thread() % 32) })
    }

    /// Adds to `into` all that the lanes know and have done before `time`.
    pub fn release(&self, warp: usize, lanes: u32, time: u32, into: &mut View) {
        self.views(warp, lanes).for_each(|view| into.join(view));
        into.add_own(warp, lanes, time, &self.warps[warp].fences);
    }

    /// Changes the views of these lanes alone.
    pub fn learn(&mut self, warp: usize, lanes: u32, change: impl Fn(&mut View)) {
        let views = &mut self.warps[warp].views;
        for index in 0..views.len() {
            let (members, view) = &mut views[index];
            let others = *members & !lanes;
            if others != *members {
                let left = (others != 0).then(|| (others, view.clone()));
                *members &= lanes;
                change(view);
                views.extend(left);
            }
        }
    }

    /// Lets a warp's lanes share all that they know and have done before `time`.
    pub fn meet(&mut self, warp: usize, time: u32) {
        let Some(Knowledge { views, fences }) = self.warps.get_mut(warp) else { return };
        for (_, other) in views.split_off(1) {
            views[0].1.join(&other);
        }
        views[0].0 = u32::MAX;
        views[0].1.add_own(warp, u32::MAX, time, fences);
    }

    /// A proxy fence covers the lanes' own accesses, and all those that they know of. `spaces` are shared and global.
    pub fn fence(&mut self, warp: usize, lanes: u32, time: u32, spaces: [bool; 2]) {
        for space in (0..2).filter(|&space| spaces[space]) {
            self.learn(warp, lanes, |view| view.threads.iter_mut().for_each(|facts| facts[1 + space] = facts[0]));
            let fences = &mut self.warps[warp].fences[space];
            (0..32).filter(|lane| lanes >> lane & 1 == 1).for_each(|lane| fences[lane] = time);
        }
    }
}
