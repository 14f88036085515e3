//! Prints the statements of sm_90a.

use tilekiln_ir::DType;

use super::{Printer, element};
use crate::print::emit;
use crate::simt::{Async, Products, Type};

impl Printer<'_> {
    pub(super) fn asynchronous(&mut self, inst: &Async) {
        match inst {
            Async::Multiply(products) => self.multiply(products),
            Async::Drain(pending) => emit!(self.text, "\twgmma.wait_group.sync.aligned {pending};"),
            Async::Fence => emit!(self.text, "\tfence.proxy.async.shared::cta;"),
            Async::Init { signal, arrivals } => {
                let signal = self.name(*signal);
                emit!(self.text, "\tmbarrier.init.shared::cta.b64 [{signal}], {arrivals};");
            }
            Async::Expect { signal, bytes } => {
                let signal = self.name(*signal);
                emit!(self.text, "\tmbarrier.arrive.expect_tx.shared::cta.b64 _, [{signal}], {bytes};");
            }
            Async::Arrive { signal, when } => {
                let (guard, signal) = (self.guard(*when), self.name(*signal));
                emit!(self.text, "\t{guard}mbarrier.arrive.shared::cta.b64 _, [{signal}];");
            }
            Async::Await { signal, parity } => {
                let (signal, parity, label) = (self.name(*signal), self.operand(*parity, Type::U32), self.label());
                emit!(self.text, "$await{label}:");
                emit!(self.text, "\tmbarrier.try_wait.parity.shared::cta.b64 %p0, [{signal}], {parity};");
                emit!(self.text, "\t@!%p0 bra $await{label};");
            }
            Async::Fetch { map, at, to, signal } => {
                let ([map, to, signal], corner) = ([map, to, signal].map(|&reg| self.name(reg)), self.vector(at));
                let form = format!("{}d.shared::cluster.global.mbarrier::complete_tx::bytes", at.len());
                emit!(self.text, "\tcp.async.bulk.tensor.{form} [{to}], [{map}, {corner}], [{signal}];");
            }
            Async::Send { map, blocks, when } => {
                let (guard, map) = (self.guard(*when), self.name(*map));
                for (at, from) in blocks {
                    let (corner, from) = (self.vector(at), self.name(*from));
                    let form = format!("{}d.global.shared::cta.bulk_group", at.len());
                    emit!(self.text, "\t{guard}cp.async.bulk.tensor.{form} [{map}, {corner}], [{from}];");
                }
                emit!(self.text, "\t{guard}cp.async.bulk.commit_group;");
            }
            Async::Sent { when } => {
                let guard = self.guard(*when);
                emit!(self.text, "\t{guard}cp.async.bulk.wait_group.read 0;");
            }
            Async::Elect(to) => {
                let to = self.name(*to);
                emit!(self.text, "\telect.sync %r0|{to}, -1;");
            }
            Async::Registers { count, more } => {
                emit!(self.text, "\tsetmaxnreg.{}.sync.aligned.u32 {count};", if *more { "inc" } else { "dec" });
            }
            Async::WarpBarrier => emit!(self.text, "\tbar.warp.sync -1;"),
            Async::Meet => emit!(self.text, "\tbar.sync 0;"),
        }
    }

    fn multiply(&mut self, Products { dtype, transposed, list }: &Products) {
        let (sum, factor) = (if dtype.is_int() { "s32" } else { "f32" }, element(*dtype));
        let [turn_rows, turn_columns] = transposed.map(u8::from);
        // Naming a constant writes a register, and the fence must come after every such write.
        let lines = list.iter().map(|product| {
            let (sums, columns) = (self.vector(&product.sums), self.name(product.columns));
            let (rows, turns) = match product.rows[..] {
                [descriptor] => (self.name(descriptor), format!("{turn_rows}, {turn_columns}")),
                _ => (self.vector(&product.rows), turn_columns.to_string()),
            };
            let options = match dtype {
                DType::F16 | DType::BF16 => format!(", 1, 1, {turns}"),
                DType::F32 => ", 1, 1".into(),
                _ => String::new(),
            };
            let (shape, adds) = (format!("m64n{}k{}", 2 * product.sums.len(), 32 / dtype.bytes()), u8::from(!product.first));
            format!("\twgmma.mma_async.sync.aligned.{shape}.{sum}.{factor}.{factor} {sums}, {rows}, {columns}, {adds}{options};")
        });
        let lines = lines.collect::<Vec<_>>().join("\n");
        emit!(self.text, "\twgmma.fence.sync.aligned;\n{lines}\n\twgmma.commit_group.sync.aligned;");
    }
}
