//! What surrounds a shader's statements: directives, bindings, functions and the entry point.

use std::collections::BTreeSet;

use tilekiln_bundle::{Feature, Word};
use tilekiln_ir::{Access, Interface};

use super::memory::{Array, Element};
use super::{Printer, spell};
use crate::print::emit;
use crate::simt::Def;

/// Functions, each after those that it calls, with an empty line between them.
const PRELUDE: &str = include_str!("prelude.wgsl");

const SUBGROUP_INPUTS: &str = "  @builtin(subgroup_id) subgroup: u32, @builtin(num_subgroups) subgroups: u32,
  @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) subgroup_size: u32,";

/// One grid as WGSL.
pub struct Shader {
    pub source: String,
    /// The bytes of workgroup memory that it needs.
    pub shared: u32,
    pub features: BTreeSet<Feature>,
}

impl Printer<'_> {
    /// The whole shader, once its statements have been printed.
    pub(super) fn module(mut self, interface: &Interface, entry: &str) -> Shader {
        self.features.extend(self.elements.values().any(|own| own.is_wide_atomic()).then_some(Feature::WideAtomics));
        let mut source = String::new();
        for (feature, name) in [(Feature::Subgroups, "subgroups"), (Feature::F16, "f16"), (Feature::F64, "wgpu_f64")] {
            if self.features.contains(&feature) {
                emit!(source, "enable {name};");
            }
        }
        source.extend([self.variables(interface), self.functions(), self.entry(entry)]);
        Shader { source, shared: self.program.shared + if self.agrees { 16 } else { 0 }, features: self.features }
    }

    fn element(&self, array: Array) -> Element {
        self.elements.get(&array).copied().unwrap_or(Element { words: 1, atomic: false })
    }

    fn variables(&self, interface: &Interface) -> String {
        let (mut text, program) = (String::new(), self.program);
        let vectors = program.words.len().div_ceil(2).max(1);
        emit!(text, "@group(0) @binding(0) var<uniform> words: array<vec4u, {vectors}>;");
        let buffers = (0..).zip(&program.words).filter(|(_, word)| matches!(word, Word::Address(_) | Word::Status));
        for ((number, word), binding) in buffers.zip(1..) {
            let constant = matches!(word, Word::Address(tensor) if interface.tensors[*tensor].access == Access::Read);
            let (array, access) = (Array::Data(number), if constant { "read" } else { "read_write" });
            emit!(
                text,
                "@group(0) @binding({binding}) var<storage, {access}> {array}: array<{}>;",
                self.element(array)
            );
        }
        if program.shared > 0 {
            let element = self.element(Array::Tiles);
            emit!(text, "var<workgroup> tiles: array<{element}, {}>;", program.shared / (4 * element.words));
        }
        if self.agrees {
            emit!(text, "var<workgroup> agreed: u32;");
        }
        text
    }

    fn functions(&self) -> String {
        let mut text = String::new();
        for accessor in &self.accessors {
            emit!(text, "\n{}", accessor.definition(self.element(accessor.array)));
        }
        for function in PRELUDE.rsplit("\n\n") {
            let name = function["fn ".len()..].split('(').next().unwrap_or_default();
            if self.calls.contains(name) || text.contains(name) {
                text = format!("\n{}\n{text}", function.trim_end());
            }
        }
        text
    }

    fn entry(&self, name: &str) -> String {
        let (mut text, threads) = (String::new(), self.program.threads);
        emit!(text, "\n@compute @workgroup_size({threads})\nfn {name}(");
        emit!(text, "  @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,");
        if self.features.contains(&Feature::Subgroups) {
            // Lanes bear no defined relation to the local index, so threads take their numbers from the subgroups. That
            // leaves no gap if all are full, as they are if they have no more lanes together than there are threads.
            emit!(text, "  @builtin(local_invocation_index) index: u32,\n{SUBGROUP_INPUTS}\n) {{");
            emit!(text, "  let full = subgroups * subgroup_size == {threads}u;");
            emit!(text, "  let lanes = select(1u, subgroup_size, full);");
            emit!(text, "  let thread = select(index, subgroup * subgroup_size + lane, full);");
        } else {
            emit!(text, "  @builtin(local_invocation_index) thread: u32,\n) {{");
        }
        text.extend(["  let zero = groups.z >> 31u;\n", &self.constants]);
        for (reg, data) in self.program.regs.iter().filter(|(_, data)| data.def == Def::Variable) {
            emit!(text, "  var {reg}: {};", spell(data.width.unsigned()));
        }
        text.extend([&self.text, "}\n"]);
        text
    }
}
