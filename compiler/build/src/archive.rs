//! Packs a kernel's bundle and CPU objects into a static library for the target.

use std::io::Cursor;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use object::write::{MachOBuildVersion, Object, Relocation, StandardSection, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, Object as _, ObjectSymbol, RelocationEncoding, RelocationFlags,
    RelocationKind, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use tilekiln_bundle::Bundle;

use crate::failure::Failure;

/// What linkers and C runtimes define for any object, beyond [`tilekiln_cpu::IMPORTS`].
const PLATFORM_SYMBOLS: &[&str] = &["_GLOBAL_OFFSET_TABLE_", "__chkstk", "___chkstk_ms", "_fltused"];
/// What LLVM may call in place of `memset` on Apple's systems, whose C library has them, and their stack probe.
const APPLE_SYMBOLS: &[&str] = &["bzero", "__bzero", "memset_pattern16", "___chkstk_darwin"];
/// The bytes of a pointer, on every supported target.
const WORD: u64 = 8;

/// The object format of a target.
pub struct Platform {
    format: BinaryFormat,
    architecture: Architecture,
    msvc: bool,
    /// The Mach-O platform.
    apple: u32,
}

impl Platform {
    pub fn of(triple: &str) -> Result<Platform, Failure> {
        let architecture = match triple.split('-').next() {
            Some("x86_64") if !triple.ends_with("x32") => Architecture::X86_64,
            Some("aarch64") if !triple.ends_with("ilp32") => Architecture::Aarch64,
            _ => {
                let message = format!("tilekiln cannot compile for {triple}");
                return Err(Failure::plain(message, "build for a 64-bit x86_64 or aarch64 target, or for wasm32"));
            }
        };
        let format = match triple {
            _ if triple.contains("-apple-") => BinaryFormat::MachO,
            _ if triple.contains("-windows") => BinaryFormat::Coff,
            _ => BinaryFormat::Elf,
        };
        let apple = match triple {
            _ if triple.ends_with("-ios-sim") || triple == "x86_64-apple-ios" => object::macho::PLATFORM_IOSSIMULATOR,
            _ if triple.ends_with("-ios") => object::macho::PLATFORM_IOS,
            _ => object::macho::PLATFORM_MACOS,
        };
        Ok(Platform { format, architecture, msvc: triple.ends_with("-msvc"), apple })
    }

    /// The file in which rustc looks for a static library.
    pub fn file_name(&self, library: &str) -> String {
        if self.msvc { format!("{library}.lib") } else { format!("lib{library}.a") }
    }

    /// Refuses an object that needs what a program may not have, such as Rust's panic machinery.
    pub fn check_imports(&self, bytes: &[u8]) -> Result<(), String> {
        let file = object::File::parse(bytes).map_err(|error| format!("its object file is malformed: {error}"))?;
        let is_apple = self.format == BinaryFormat::MachO;
        let defined = [tilekiln_cpu::IMPORTS, PLATFORM_SYMBOLS, if is_apple { APPLE_SYMBOLS } else { &[] }].concat();
        for symbol in file.symbols().filter(|symbol| symbol.is_undefined()) {
            let name = symbol.name().unwrap_or_default();
            let name = name.strip_prefix('_').filter(|_| is_apple).unwrap_or(name);
            if !name.is_empty() && !defined.contains(&name) {
                return Err(format!("its code calls `{name}`, which a program need not define"));
            }
        }
        Ok(())
    }

    /// An object that defines `symbol` as the [`Embedded`](tilekiln_bundle::Embedded) record of `bundle`.
    pub fn record(&self, symbol: &str, bundle: &Bundle) -> Vec<u8> {
        let mut object = Object::new(self.format, self.architecture, Endianness::Little);
        match self.format {
            // Without this note, a linker makes the stack executable.
            BinaryFormat::Elf => {
                object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Metadata);
            }
            BinaryFormat::MachO => {
                let mut version = MachOBuildVersion::default();
                (version.platform, version.minos) = (self.apple, 10 << 16);
                object.set_macho_build_version(version);
            }
            _ => {}
        }
        let declare = |object: &mut Object<'_>, name: &str, kind, scope| {
            let (section, flags) = (SymbolSection::Undefined, SymbolFlags::None);
            object.add_symbol(Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags })
        };
        let (constants, pointers) =
            (object.section_id(StandardSection::ReadOnlyData), object.section_id(StandardSection::ReadOnlyDataWithRel));

        let encoded = bundle.to_bytes();
        let bytes = declare(&mut object, &format!("{symbol}_bundle"), SymbolKind::Data, SymbolScope::Compilation);
        object.add_symbol_data(bytes, constants, &encoded, WORD);

        // The table of entries follows the record's four words.
        let mut words = vec![0, encoded.len() as u64, 0, bundle.symbols.len() as u64];
        words.resize(4 + bundle.symbols.len(), 0);
        let words: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let record = declare(&mut object, symbol, SymbolKind::Data, SymbolScope::Dynamic);
        let start = object.add_symbol_data(record, pointers, &words, WORD);
        let mut targets = vec![(0, bytes, 0), (2, record, 4 * WORD as i64)];
        for (word, function) in (4..).zip(&bundle.symbols) {
            targets.push((word, declare(&mut object, function, SymbolKind::Text, SymbolScope::Dynamic), 0));
        }
        for (word, symbol, addend) in targets {
            let flags = RelocationFlags::Generic {
                kind: RelocationKind::Absolute,
                encoding: RelocationEncoding::Generic,
                size: 64,
            };
            let relocation = Relocation { offset: start + word * WORD, symbol, addend, flags };
            object.add_relocation(pointers, relocation).expect("each format has absolute 64-bit relocations");
        }
        object.write().expect("the object holds only what each format has")
    }

    /// A static library of named objects. It has no timestamps or owners.
    pub fn archive(&self, objects: &[(String, Vec<u8>)]) -> Vec<u8> {
        let member = |(name, bytes): &'_ (String, Vec<u8>)| {
            NewArchiveMember::new(bytes.clone(), &DEFAULT_OBJECT_READER, format!("{name}.o"))
        };
        let members: Vec<_> = objects.iter().map(member).collect();
        let kind = match self.format {
            BinaryFormat::MachO => ArchiveKind::Darwin,
            BinaryFormat::Coff if self.msvc => ArchiveKind::Coff,
            _ => ArchiveKind::Gnu,
        };
        let mut bytes = Cursor::new(Vec::new());
        write_archive_to_stream(&mut bytes, &members, kind, false, Some(false)).expect("the objects have been parsed");
        bytes.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use object::ObjectSection;
    use object::read::archive::ArchiveFile;

    use super::*;

    /// Reads back what a linker looks for. `tests/build` links whole archives.
    #[track_caller]
    fn check(triple: &str, file_name: &str, mangling: &str) {
        let platform = Platform::of(triple).unwrap();
        let record = platform.record("record", &Bundle { kernels: Vec::new(), symbols: vec!["grid".into()] });
        assert_eq!(platform.file_name("kernel"), file_name);
        assert_eq!(
            platform.check_imports(&record).unwrap_err(),
            "its code calls `grid`, which a program need not define"
        );

        let file = object::File::parse(&*record).unwrap();
        let symbol = file.symbol_by_name(&format!("{mangling}record")).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let start = symbol.address() - section.address();
        let mut pointers: Vec<_> = section.relocations().map(|(offset, _)| offset - start).collect();
        pointers.sort();
        assert_eq!(pointers, [0, 16, 32]);

        let archive = platform.archive(&[("record".into(), record.clone())]);
        let index = ArchiveFile::parse(&*archive).unwrap().symbols().unwrap().unwrap();
        let names: Vec<_> = index.map(|symbol| symbol.unwrap().name()).collect();
        assert_eq!(names, [format!("{mangling}record").as_bytes()]);
    }

    #[test]
    fn each_format_defines_the_record() {
        check("x86_64-unknown-linux-gnu", "libkernel.a", "");
        check("aarch64-unknown-linux-musl", "libkernel.a", "");
        check("x86_64-apple-darwin", "libkernel.a", "_");
        check("aarch64-apple-darwin", "libkernel.a", "_");
        check("x86_64-pc-windows-gnu", "libkernel.a", "");
        check("x86_64-pc-windows-msvc", "kernel.lib", "");
        check("aarch64-pc-windows-msvc", "kernel.lib", "");
    }

    #[test]
    fn other_targets_are_refused() {
        let message = Platform::of("wasm32-unknown-unknown").err().unwrap().to_string();
        assert!(message.starts_with("error: tilekiln cannot compile for wasm32-unknown-unknown"), "{message}");
    }
}
