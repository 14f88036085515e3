//! WGSL's accesses to memory, each a call of a small function that takes an address, an offset and a condition.

use std::fmt;

use crate::simt::Space;

/// An array of words.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Array {
    /// The binding of an argument.
    Data(u32),
    Tiles,
}

impl From<Space> for Array {
    fn from(space: Space) -> Array {
        match space {
            Space::Global(word) => Array::Data(word),
            Space::Shared(_) => Array::Tiles,
        }
    }
}

impl fmt::Display for Array {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Array::Data(word) => write!(out, "data{word}"),
            Array::Tiles => out.write_str("tiles"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Load,
    Store,
    /// A store that other threads may make to the same element.
    Scatter,
}

/// A function that moves one word, or part of one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accessor {
    pub array: Array,
    pub verb: Verb,
    pub bytes: u32,
}

impl fmt::Display for Accessor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}_{}", ["load", "store", "scatter"][self.verb as usize], self.bytes * 8, self.array)
    }
}

impl Accessor {
    /// The function's text, for an array that holds `atomic` words or plain ones.
    pub fn definition(&self, atomic: bool) -> String {
        let (array, mask) = (self.array, u32::MAX >> (32 - self.bytes * 8));
        let head = format!("fn {self}(address: u32, offset: u32, when: bool");
        let shift = "let shift = ((address + offset) & 3u) << 3u;";
        if self.verb == Verb::Load {
            // Word 0 is always there, so a load that is off needs no branch.
            let word = format!("{array}[select(0u, (address + offset) >> 2u, when)]");
            let word = if atomic { format!("atomicLoad(&{word})") } else { word };
            return match self.bytes {
                4 => format!("{head}) -> u32 {{\n  return select(0u, {word}, when);\n}}"),
                _ => {
                    format!("{head}) -> u32 {{\n  {shift}\n  return select(0u, ({word} >> shift) & {mask}u, when);\n}}")
                }
            };
        }
        let word = format!("{array}[(address + offset) >> 2u]");
        let parts = format!("{shift}\n    let keep = ~({mask}u << shift);\n    let own = (value & {mask}u) << shift;");
        let action = match (self.bytes, self.verb) {
            (4, _) if atomic => format!("atomicStore(&{word}, value);"),
            (4, _) => format!("{word} = value;"),
            (_, Verb::Store) => format!("{parts}\n    atomicAnd(&{word}, keep);\n    atomicOr(&{word}, own);"),
            // Clearing and then setting would mix the bits of two values.
            _ => format!(
                "{parts}\n    loop {{\n      let old = atomicLoad(&{word});\n      \
                 if atomicCompareExchangeWeak(&{word}, old, (old & keep) | own).exchanged {{ break; }}\n    }}"
            ),
        };
        format!("{head}, value: u32) {{\n  if when {{\n    {action}\n  }}\n}}")
    }
}
