//! Kernels as files for programs that are not written in Rust.

pub mod c;
pub mod shaders;

/// Files by name.
pub type Files = Vec<(String, Vec<u8>)>;

/// `text` as a name for C and for a file: it starts with a letter, and has only those, digits and underscores.
pub fn identifier(text: &str) -> String {
    let plain = text.trim_start_matches("r#").replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let plain = &plain[..plain.len().min(96)];
    if plain.starts_with(|letter: char| letter.is_ascii_alphabetic()) { plain.into() } else { format!("k{plain}") }
}
