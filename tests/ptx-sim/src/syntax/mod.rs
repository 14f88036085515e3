//! Reads a module's header, variables and kernels, and hands each instruction to the decoder.

mod header;
mod operand;
mod tokens;

use std::sync::Arc;

pub use header::Header;
pub use operand::{Literal, Operand};
use tokens::{Parsed, Tokens};

use crate::decode::{Builder, Statement, Storage, Variable};
use crate::program::{Program, Source};
use crate::types::Type;
use crate::{Kernel, Module, ParseError};

/// The largest variable, which keeps a mistyped size from exhausting the host.
const LARGEST_VARIABLE: usize = 1 << 26;

pub fn parse(text: &str) -> Parsed<Module> {
    let mut tokens = Tokens::new(text)?;
    let header = Header::parse(&mut tokens)?;
    let mut parser = Parser { tokens, header, variables: Vec::new(), globals: Vec::new() };
    let mut programs: Vec<Program> = Vec::new();
    while !parser.tokens.peek().is_empty() {
        let line = parser.tokens.line();
        let Some(program) = parser.item()? else { continue };
        if programs.iter().any(|earlier| earlier.name == program.name) {
            return Err(ParseError { line, message: format!("`{}` is defined twice", program.name) });
        }
        programs.push(program);
    }
    let source = Arc::new(Source { text: text.into(), globals: parser.globals });
    let kernels = programs.into_iter().map(|program| Kernel { program: Arc::new(program), source: source.clone() });
    Ok(Module { version: header.version, target: header.target, kernels: kernels.collect() })
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    header: Header,
    variables: Vec<Variable<'a>>,
    globals: Vec<Vec<u8>>,
}

impl<'a> Parser<'a> {
    fn item(&mut self) -> Parsed<Option<Program>> {
        let _ = self.tokens.eat(".visible") || self.tokens.eat(".weak");
        match self.tokens.peek() {
            ".entry" => return self.entry().map(Some),
            ".extern" | ".shared" | ".global" | ".const" => {
                let variable = self.variable()?;
                self.tokens.expect(";")?;
                self.variables.push(variable);
            }
            ".file" => self.tokens.skip_line(),
            ".pragma" => self.pragma()?,
            _ => return Err(self.tokens.expected("a kernel or a variable")),
        }
        Ok(None)
    }

    fn pragma(&mut self) -> Parsed<()> {
        self.tokens.expect(".pragma")?;
        while self.tokens.peek().starts_with('"') || self.tokens.peek() == "," {
            self.tokens.advance();
        }
        self.tokens.expect(";")
    }

    fn type_name(&mut self) -> Parsed<Type> {
        let named = self.tokens.peek().strip_prefix('.').and_then(Type::named);
        let named = named.ok_or_else(|| self.tokens.expected("a type"))?;
        self.tokens.advance();
        Ok(named)
    }

    fn alignment(&mut self) -> Parsed<Option<usize>> {
        match self.tokens.eat(".align").then(|| self.tokens.count()).transpose()? {
            Some(bytes) if !bytes.is_power_of_two() => Err(self.tokens.error("an alignment must be a power of two")),
            bytes => Ok(bytes.map(|bytes| bytes as usize)),
        }
    }

    fn variable(&mut self) -> Parsed<Variable<'a>> {
        let storage = match (self.tokens.eat(".extern"), self.tokens.peek()) {
            (true, ".shared") => Storage::DynamicShared,
            (true, _) => return Err(self.tokens.error("only `.shared` variables can be `.extern`: nothing is linked")),
            (_, ".shared") => Storage::Shared,
            (_, ".local") => Storage::Local,
            (_, ".param") => Storage::Parameter,
            _ => Storage::Global(self.globals.len()),
        };
        self.tokens.advance();
        let alignment = self.alignment()?;
        let element = self.type_name()?;
        if self.tokens.eat(".ptr") {
            let _ = [".global", ".shared", ".const", ".local"].iter().any(|space| self.tokens.eat(space));
            self.alignment()?;
        }
        let name = self.tokens.name()?;
        let mut size = element.bytes();
        while self.tokens.eat("[") {
            size = size.saturating_mul(if self.tokens.peek() == "]" { 0 } else { self.tokens.count()? as usize });
            self.tokens.expect("]")?;
        }
        if size > LARGEST_VARIABLE {
            return Err(self.tokens.error(format!("`{name}` is larger than {LARGEST_VARIABLE} bytes")));
        }
        if let Storage::Global(_) = storage {
            let mut bytes = self.initializer(element)?;
            if size != 0 && bytes.len() > size {
                return Err(self.tokens.error(format!("`{name}` has more initial values than elements")));
            }
            size = size.max(bytes.len());
            bytes.resize(size, 0);
            self.globals.push(bytes);
        }
        Ok(Variable { name, storage, size, alignment: alignment.unwrap_or(element.bytes()) })
    }

    fn initializer(&mut self, element: Type) -> Parsed<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.tokens.eat("=") {
            let braced = self.tokens.eat("{");
            while bytes.is_empty() || braced && self.tokens.eat(",") {
                let bits = Literal::parse(&mut self.tokens)?.bits(element);
                let bits = bits.ok_or_else(|| self.tokens.error("this initial value has the wrong type"))?;
                bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
            }
            if braced {
                self.tokens.expect("}")?;
            }
        }
        Ok(bytes)
    }

    fn entry(&mut self) -> Parsed<Program> {
        self.tokens.expect(".entry")?;
        let mut builder = Builder::new(self.tokens.name()?, self.header);
        for variable in &self.variables {
            builder.declare_variable(*variable).map_err(|message| self.tokens.error(message))?;
        }
        builder.open_scope();
        if self.tokens.eat("(") && !self.tokens.eat(")") {
            loop {
                if self.tokens.peek() != ".param" {
                    return Err(self.tokens.expected("`.param`"));
                }
                builder.declare_variable(self.variable()?).map_err(|message| self.tokens.error(message))?;
                if !self.tokens.eat(",") {
                    break;
                }
            }
            self.tokens.expect(")")?;
        }
        while !self.tokens.eat("{") {
            self.tuning_directive(&mut builder.program)?;
        }
        let mut depth = 1;
        loop {
            let line = self.tokens.line();
            if self.tokens.eat("{") {
                builder.open_scope();
                depth += 1;
            } else if self.tokens.eat("}") {
                builder.close_scope();
                depth -= 1;
                if depth == 0 {
                    return builder.finish(line);
                }
            } else {
                self.statement(&mut builder)?;
            }
        }
    }

    fn tuning_directive(&mut self, program: &mut Program) -> Parsed<()> {
        let directive = self.tokens.peek();
        if ![".reqntid", ".maxntid", ".minnctapersm", ".maxnreg"].contains(&directive) {
            return Err(self.tokens.expected("the kernel's body"));
        }
        self.tokens.advance();
        let mut sizes = [self.tokens.count()?, 1, 1];
        for size in &mut sizes[1..] {
            if self.tokens.eat(",") {
                *size = self.tokens.count()?;
            }
        }
        if directive.ends_with("ntid") {
            program.max_threads = sizes.into_iter().fold(1, u32::saturating_mul).min(program.max_threads);
        }
        match directive {
            ".reqntid" => program.required_block = Some(sizes),
            ".maxnreg" => program.max_registers = Some(sizes[0]),
            ".minnctapersm" => program.min_blocks = Some(sizes[0]),
            _ => {}
        }
        Ok(())
    }

    fn statement(&mut self, builder: &mut Builder<'a>) -> Parsed<()> {
        let line = self.tokens.line();
        let here = |message| ParseError { line, message };
        match self.tokens.peek() {
            ".loc" => {
                self.tokens.skip_line();
                return Ok(());
            }
            ".pragma" => return self.pragma(),
            ".shared" | ".local" | ".extern" => builder.declare_variable(self.variable()?).map_err(here)?,
            ".reg" => {
                self.tokens.advance();
                let of = self.type_name()?;
                loop {
                    let name = self.tokens.name()?;
                    let count = self.tokens.eat("<").then(|| self.tokens.count()).transpose()?;
                    if count.is_some() {
                        self.tokens.expect(">")?;
                    }
                    builder.declare_registers(name, count, of).map_err(here)?;
                    if !self.tokens.eat(",") {
                        break;
                    }
                }
            }
            _ => {
                let guard = self.tokens.eat("@").then(|| Operand::parse(&mut self.tokens)).transpose()?;
                let opcode = self.tokens.name()?;
                if guard.is_none() && self.tokens.eat(":") {
                    return builder.declare_label(opcode).map_err(here);
                }
                let mut operands = Vec::new();
                while if operands.is_empty() { self.tokens.peek() != ";" } else { self.tokens.eat(",") } {
                    operands.push(Operand::parse(&mut self.tokens)?);
                }
                builder.instruction(Statement { line, guard, opcode, operands }).map_err(here)?;
            }
        }
        self.tokens.expect(";")
    }
}
