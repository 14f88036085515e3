//! A kernel's parameters as its caller sees them.

use tilekiln_ir::{Access, DType, Interface, Param, Size, TensorData};

#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// Its type, or that of its elements.
    pub dtype: DType,
    pub param: &'a Param,
}

/// Those that a caller passes: all but the log of a kernel that prints.
pub fn of(interface: &Interface) -> impl Iterator<Item = Parameter<'_>> {
    interface.params.iter().filter_map(|param| {
        let (name, dtype) = match *param {
            Param::Tensor(id) if interface.is_log(id) => return None,
            Param::Tensor(id) => (&interface.tensors[id].name, interface.tensors[id].dtype),
            Param::Scalar(id) => (&interface.scalars[id].name, interface.scalars[id].dtype),
            Param::Flag(ref name, _) => (name, DType::Bool),
        };
        Some(Parameter { name, dtype, param })
    })
}

/// `x: &f32[M, N], scale: f32, y: &mut f32[M, N]`.
pub fn spell(interface: &Interface) -> String {
    let spelled = of(interface).map(|Parameter { name, dtype, param }| match *param {
        Param::Tensor(id) => {
            let data = &interface.tensors[id];
            let access = if data.access == Access::Read { "&" } else { "&mut " };
            format!("{name}: {access}{}", spell_type(interface, data))
        }
        Param::Scalar(_) => format!("{name}: {dtype}"),
        Param::Flag(_, value) => format!("{name} = {value}"),
    });
    spelled.collect::<Vec<_>>().join(", ")
}

/// A tensor's type in the user's names: `f32[M, K / 32]`.
pub fn spell_type(interface: &Interface, tensor: &TensorData) -> String {
    format!("{}{}", tensor.dtype, spell_shape(interface, &tensor.shape))
}

/// `[M, K / 32]`.
pub fn spell_shape(interface: &Interface, shape: &[Size]) -> String {
    format!("[{}]", shape.iter().map(|size| interface.spell(size)).collect::<Vec<_>>().join(", "))
}
