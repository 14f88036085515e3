//! Tests of the tile IR, through its text form.

mod eval;
mod interpreter;
mod limits;
mod rules;
mod slack;
mod text;
mod verify;

/// The kernels in `tests/fixtures`.
const FIXTURES: [&str; 7] = [
    include_str!("../fixtures/softmax.tile"),
    include_str!("../fixtures/matmul.tile"),
    include_str!("../fixtures/matmul_f16.tile"),
    include_str!("../fixtures/bias_gelu.tile"),
    include_str!("../fixtures/linear_gelu.tile"),
    include_str!("../fixtures/attention.tile"),
    include_str!("../fixtures/attention_f16.tile"),
];

/// Every construct of the text form, as the printer spells it.
const EVERYTHING: &str = include_str!("everything.tile");
