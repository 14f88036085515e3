//! Links an archive with the toolchain's lld, and lays the result out as a loader would.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::write::{self, StandardSection, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, Object, ObjectSegment, ObjectSymbol, SymbolFlags, SymbolKind, SymbolScope,
};
use tilekiln_build_tests::process::succeed;

#[derive(Clone, Copy)]
pub struct Target {
    pub format: BinaryFormat,
    pub architecture: Architecture,
    pub is_msvc: bool,
}

/// A program's memory, from the address that it was linked for.
pub struct Image {
    pub base: u64,
    pub bytes: Vec<u8>,
}

impl Image {
    /// The image of what `symbol` needs from `archive`, and that symbol's address. Any warning fails the test.
    pub fn link(target: Target, archive: &Path, symbol: &str, folder: &Path) -> (Image, u64) {
        fs::write(folder.join("pow.o"), c_library(target)).unwrap();
        let is_x86 = target.architecture == Architecture::X86_64;
        let symbol = if target.format == BinaryFormat::MachO { format!("_{symbol}") } else { symbol.into() };
        let flags = match target.format {
            BinaryFormat::Coff if target.is_msvc => {
                format!("-flavor link /entry:pow /subsystem:console /export:{symbol},data /out:image.exe")
            }
            BinaryFormat::Coff => {
                format!("-flavor gnu -m {} -e pow -u {symbol} -o image.exe", if is_x86 { "i386pep" } else { "arm64pe" })
            }
            BinaryFormat::MachO => format!(
                "-flavor darwin -arch {} -platform_version macos 11.0 11.0 -no_fixup_chains -dead_strip -e _pow \
                 -u {symbol} -o image.exe",
                if is_x86 { "x86_64" } else { "arm64" }
            ),
            _ => format!("-flavor gnu --image-base=0x100000000 --gc-sections -e pow -u {symbol} -o image.exe"),
        };
        let libraries = succeed(Command::new("rustc").args(["--print", "target-libdir"]));
        let mut lld = Command::new(Path::new(libraries.trim()).join("../bin/rust-lld"));
        succeed(lld.args(flags.split(' ')).arg("pow.o").arg(archive).current_dir(folder));

        let linked = fs::read(folder.join("image.exe")).unwrap();
        let file = object::File::parse(&*linked).unwrap();
        assert_eq!((file.architecture(), file.imports().unwrap()), (target.architecture, vec![]));
        // Mach-O's first segment is the unmapped one at zero.
        let segments: Vec<_> = file.segments().filter(|segment| segment.address() > 0).collect();
        let mut image = Image { base: segments[0].address(), bytes: Vec::new() };
        for segment in segments {
            image.bytes.resize((segment.address() - image.base) as usize, 0);
            image.bytes.extend(segment.data().unwrap());
        }
        let exported = file.exports().unwrap().into_iter().find(|export| export.name() == symbol.as_bytes());
        let address = exported.map(|export| export.address()).or(file.symbol_by_name(&symbol).map(|at| at.address()));
        (image, address.unwrap())
    }

    pub fn read(&self, address: u64, length: usize) -> &[u8] {
        &self.bytes[(address - self.base) as usize..][..length]
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.read(address, 8).try_into().unwrap())
    }

    /// Adds data, aligned to 64 bytes, and returns its address.
    pub fn append(&mut self, data: &[u8]) -> u64 {
        let start = self.bytes.len().next_multiple_of(64);
        self.bytes.resize(start, 0);
        self.bytes.extend(data);
        self.base + start as u64
    }
}

/// An object whose `pow(x, y)` is `x - y`. It clears a register that every convention lets it.
fn c_library(target: Target) -> Vec<u8> {
    let code = match target.architecture {
        // subsd xmm0, xmm1; xorps xmm1, xmm1; ret
        Architecture::X86_64 => vec![0xf2, 0x0f, 0x5c, 0xc1, 0x0f, 0x57, 0xc9, 0xc3],
        // fsub d0, d0, d1; movi d1, 0; ret
        _ => [0x1e61_3800u32, 0x2f00_e401, 0xd65f_03c0].map(u32::to_le_bytes).concat(),
    };
    let mut object = write::Object::new(target.format, target.architecture, Endianness::Little);
    let (kind, scope, section) = (SymbolKind::Text, SymbolScope::Dynamic, SymbolSection::Undefined);
    let pow =
        Symbol { name: "pow".into(), value: 0, size: 0, kind, scope, weak: false, section, flags: SymbolFlags::None };
    let (pow, text) = (object.add_symbol(pow), object.section_id(StandardSection::Text));
    object.add_symbol_data(pow, text, &code, 16);
    object.write().unwrap()
}
