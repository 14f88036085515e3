//! Text generation with a Llama-architecture model, in tilekiln's public language and on any of its devices.
//!
//! A [`Model`] holds the weights. A [`Session`] holds one text's cache, and a plan that takes it one token further.

mod checkpoint;
mod config;
#[cfg(feature = "text")]
pub mod hub;
mod kernels;
mod matrix;
mod model;
pub mod seeded;
mod session;
#[cfg(feature = "text")]
pub mod text;

pub use config::Config;
pub use matrix::Format;
pub use model::Model;
pub use session::{Sampling, Session};
