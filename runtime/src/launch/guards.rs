//! Whether an artifact's guards hold of a call, and what to say of one that does not.

use tilekiln_bundle::Guard;
use tilekiln_ir::Size;

use super::Selected;

impl Selected<'_> {
    pub(super) fn broken_guard(&self) -> Option<&'static Guard> {
        self.artifact.guards.iter().find(|guard| !self.holds(guard))
    }

    fn holds(&self, guard: &Guard) -> bool {
        match *guard {
            Guard::AtMost(ref size, most) => size.eval(self.call.dims).is_some_and(|value| value <= most),
            Guard::MultipleOf(ref size, factor) => {
                size.eval(self.call.dims).and_then(|value| value.checked_rem(factor)) == Some(0)
            }
            Guard::UnitStride(id, axis) => {
                let layout = self.locate(id, 0).0;
                layout.strides()[usize::from(axis)] == 1 || layout.count() == 0
            }
            Guard::Aligned(id, bytes) => {
                let (layout, address) = self.locate(id, 0);
                let mut steps = layout.shape().iter().zip(layout.strides()).rev().skip(1);
                address.is_multiple_of(bytes.into())
                    && steps.all(|(&extent, stride)| {
                        extent <= 1 || (stride * layout.element_bytes()).is_multiple_of(bytes.into())
                    })
            }
            Guard::Near(id) => self.locate(id, 0).0.reach_bytes() <= 1 << 31,
            Guard::Mappable(id) => self.locate(id, 0).0.count() > 0,
            // A device names a feature that it lacks as an obstacle.
            Guard::Feature(_) => true,
        }
    }

    /// What a broken guard needs, and what it got.
    pub(super) fn explain(&self, guard: &Guard) -> String {
        let interface = &self.call.instance.data.interface;
        let value = |size: &Size| size.eval(self.call.dims).map_or("undefined".into(), |value| value.to_string());
        let layout = |id| self.locate(id, 0).0;
        match *guard {
            Guard::AtMost(ref size, most) => {
                format!("needs {} to be at most {most}, not {}", interface.spell(size), value(size))
            }
            Guard::MultipleOf(ref size, factor) => {
                format!("needs {} to be a multiple of {factor}, not {}", interface.spell(size), value(size))
            }
            Guard::UnitStride(id, axis) => {
                let stride = layout(id).strides()[usize::from(axis)];
                format!("needs axis {axis} of {} to have a stride of 1, not {stride}", self.name(id))
            }
            Guard::Aligned(id, bytes) => format!("needs the rows of {} to be aligned to {bytes} bytes", self.name(id)),
            Guard::Near(id) => {
                format!("needs {} to lie within 2^31 bytes, not {}", self.name(id), layout(id).reach_bytes())
            }
            Guard::Mappable(id) => format!("needs {} to have elements", self.name(id)),
            Guard::Feature(feature) => format!("needs the feature {feature:?}"),
        }
    }
}
