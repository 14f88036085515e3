//! The warp-wide matrix instructions.

use super::{Decoded, Decoder};
use crate::numeric::Format;
use crate::program::{Matrix, Multiply, Op, Space};
use crate::types::{B32, F32, S32, Type};

impl Decoder<'_, '_> {
    pub(super) fn move_matrix(&mut self) -> Decoded<Op> {
        for modifier in ["sync", "aligned", "m8n8", "b16"] {
            self.require(modifier)?;
        }
        if self.name == "movmatrix" {
            self.since((7, 8), 75)?;
            self.require("trans")?;
            return Ok(Op::Matrix(Matrix::Transpose { output: self.output(B32)?, input: self.input(B32)? }));
        }
        let count = self.take_from(&[("x1", 1), ("x2", 2), ("x4", 4)]).ok_or("needs `.x1`, `.x2` or `.x4`")?;
        let (transpose, space) = (self.take("trans"), self.take_space()?);
        if space == Space::Global {
            return Err("works only on shared memory".into());
        }
        Ok(Op::Matrix(if self.name == "ldmatrix" {
            self.since((6, 5), 75)?;
            Matrix::Load { outputs: self.output_vector(count, B32)?, address: self.address(space)?, transpose }
        } else {
            self.since((7, 8), 90)?;
            Matrix::Store { address: self.address(space)?, inputs: self.input_vector(count, B32, false)?, transpose }
        }))
    }

    pub(super) fn multiply_matrices(&mut self) -> Decoded<Op> {
        self.require("sync")?;
        self.require("aligned")?;
        let shapes = [("m8n8k16", (8, 16)), ("m16n8k4", (16, 4)), ("m16n8k8", (16, 8))];
        let shape =
            self.take_from(&shapes).or_else(|| self.take_from(&[("m16n8k16", (16, 16)), ("m16n8k32", (16, 32))]));
        let (rows, depth) = shape.ok_or("unknown shape")?;
        let saturate = self.modifiers.contains(&"s32") && self.take("satfinite");
        let (half, brain) = (Type::Float(Format::F16), Type::Float(Format::Bf16));
        let byte = |name| if name == "s8" { Type::Signed(8) } else { Type::Unsigned(8) };
        let (elements, accumulator) = match (&std::mem::take(&mut self.modifiers)[..], rows, depth) {
            (["row", "col", "f32", "f16", "f16", "f32"], 16, 8 | 16) => ([half; 2], F32),
            (["row", "col", "f16", "f16", "f16", "f16"], 16, 8 | 16) => ([half; 2], Type::Pair(Format::F16)),
            (["row", "col", "f32", "bf16", "bf16", "f32"], 16, 8 | 16) => ([brain; 2], F32),
            (["row", "col", "f32", "tf32", "tf32", "f32"], 16, 4 | 8) => ([F32; 2], F32),
            (&["row", "col", "s32", a @ ("s8" | "u8"), b @ ("s8" | "u8"), "s32"], _, 16 | 32) => {
                ([byte(a), byte(b)], S32)
            }
            _ => return Err("unknown combination of shape, layouts and types".into()),
        };
        if rows == 8 || depth == 8 && elements[0] == half {
            self.since((6, 5), 75)?
        } else {
            self.since((7, 0), 80)?
        }

        // A register of each of the 32 lanes holds 128 bytes of a matrix.
        let registers = |elements: usize, bytes: usize| elements * bytes / 128;
        let results = registers(rows * 8, if accumulator == Type::Pair(Format::F16) { 2 } else { 4 });
        let d = self.output_vector(results, accumulator)?;
        let a = self.input_vector(registers(rows * depth, elements[0].bytes()), B32, false)?;
        let b = self.input_vector(registers(depth * 8, elements[1].bytes()), B32, false)?;
        let c = self.input_vector(results, accumulator, false)?;
        let multiply = Multiply { rows, depth, elements, accumulator, saturate, a, b, c, d };
        Ok(Op::Matrix(Matrix::Multiply(Box::new(multiply))))
    }
}
