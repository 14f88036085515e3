//! WGSL's accesses to memory, each a call of a small function that takes an address, an offset and a condition.
//!
//! An array has one type of element, and a store to part of a vector may write all of it. So an element is never wider
//! than the array's narrowest store, and a wider access is spelled as neighbours whose alignment a driver can see.

use std::fmt;

use crate::simt::Space;

/// An array of words, or of vectors of them.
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

/// The type of an array's elements.
#[derive(Clone, Copy)]
pub struct Element {
    pub words: u32,
    pub atomic: bool,
}

impl Element {
    /// The widest type that serves both.
    pub fn meet(self, other: Element) -> Element {
        Element { words: self.words.min(other.words), atomic: self.atomic || other.atomic }
    }

    pub fn is_wide_atomic(self) -> bool {
        self.atomic && self.words == 2
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.atomic { write!(out, "atomic<u{}>", self.words * 32) } else { out.write_str(vector(self.words)) }
    }
}

/// The type that holds this many words.
pub fn vector(words: u32) -> &'static str {
    ["u32", "vec2u", "vec4u"][words.ilog2() as usize]
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Load,
    Store,
    /// A store that other threads may make to the same element.
    Scatter,
}

/// A function that moves up to four words, or part of one.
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
    /// The widest element that allows the access. A binding may end within a vector, but workgroup memory does not.
    pub fn element(&self) -> Element {
        let words = if (self.array, self.verb) == (Array::Tiles, Verb::Load) { 4 } else { self.bytes.div_ceil(4) };
        // Two scatters of 64 bits must not leave a word of each.
        Element {
            words,
            atomic: (self.verb != Verb::Load && self.bytes < 4) || (self.verb == Verb::Scatter && words > 1),
        }
    }

    /// The function's text, for an array of `element`.
    pub fn definition(&self, element: Element) -> String {
        let (head, ty) = (format!("fn {self}(address: u32, offset: u32, when: bool"), vector(self.bytes.div_ceil(4)));
        if self.verb == Verb::Load {
            // The first bytes are always there, so a load that is off needs no branch.
            let (at, value) = ("let at = select(0u, address + offset, when);", self.load(element));
            return format!("{head}) -> {ty} {{\n  {at}\n  return select({ty}(), {value}, when);\n}}");
        }
        let action = if self.bytes < 4 { self.store_field() } else { self.store(element) };
        format!("{head}, value: {ty}) {{\n  if when {{\n    let at = address + offset;\n    {action}\n  }}\n}}")
    }

    /// The elements that an access at the byte `at` reaches.
    fn elements(&self, element: Element) -> Vec<String> {
        let (array, span) = (self.array, self.bytes.max(4 * element.words));
        match span / (4 * element.words) {
            1 => vec![format!("{array}[at >> {}u]", span.ilog2())],
            count => {
                (0..count).map(|next| format!("{array}[(at >> {}u) * {count}u + {next}u]", span.ilog2())).collect()
            }
        }
    }

    fn load(&self, element: Element) -> String {
        let read = |place: String| match element {
            _ if element.is_wide_atomic() => format!("split_u64(atomicLoad(&{place}))"),
            Element { atomic: true, .. } => format!("atomicLoad(&{place})"),
            _ => place,
        };
        let (mut parts, words) = (Vec::from_iter(self.elements(element).into_iter().map(read)), self.bytes.div_ceil(4));
        if words < element.words {
            let component = |next| format!("{}[((at >> 2u) & {}u) + {next}u]", parts[0], element.words - words);
            parts = (0..words).map(component).collect();
        }
        match &parts[..] {
            [word] if self.bytes < 4 => format!("({word} >> ((at & 3u) << 3u)) & {}u", self.mask()),
            [whole] => whole.clone(),
            _ => format!("{}({})", vector(words), parts.join(", ")),
        }
    }

    fn store(&self, element: Element) -> String {
        let (places, words) = (self.elements(element), element.words as usize);
        let store = |(number, place): (usize, &String)| {
            let part = match places.len() {
                1 => "value".into(),
                _ => format!("value.{}", &"xyzw"[number * words..][..words]),
            };
            match element {
                _ if element.is_wide_atomic() => format!("atomicStore(&{place}, join_u64({part}));"),
                Element { atomic: true, .. } => format!("atomicStore(&{place}, {part});"),
                _ => format!("{place} = {part};"),
            }
        };
        places.iter().enumerate().map(store).collect::<Vec<_>>().join("\n    ")
    }

    /// Stores part of a word.
    fn store_field(&self) -> String {
        let (word, mask) = (format!("{}[at >> 2u]", self.array), self.mask());
        let parts = format!(
            "let shift = (at & 3u) << 3u;\n    let keep = ~({mask}u << shift);\n    \
             let own = (value & {mask}u) << shift;"
        );
        if self.verb == Verb::Store {
            return format!("{parts}\n    atomicAnd(&{word}, keep);\n    atomicOr(&{word}, own);");
        }
        // Clearing and then setting would mix the bits of two values.
        format!(
            "{parts}\n    loop {{\n      let old = atomicLoad(&{word});\n      \
             if atomicCompareExchangeWeak(&{word}, old, (old & keep) | own).exchanged {{ break; }}\n    }}"
        )
    }

    fn mask(&self) -> u32 {
        (1 << (self.bytes * 8)) - 1
    }
}
