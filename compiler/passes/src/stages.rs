//! Lets a tool watch a target compile. The targets report each stage here, and nothing is kept unless it is wanted.

use std::cell::RefCell;

use tilekiln_ir::Kernel;

/// What was reported on one thread, in order. A variant that is tried several times is reported each time.
#[derive(Clone, Debug, Default)]
pub struct Stages {
    /// The name of a pass, that of a variant, and the IR after the pass.
    pub kernels: Vec<(&'static str, String, Kernel)>,
    /// The name of a language, the symbol of a function, and its code.
    pub listings: Vec<(&'static str, String, String)>,
}

thread_local!(static WATCHED: RefCell<Option<Stages>> = const { RefCell::new(None) });

/// Calls `work`, and gathers what it reports.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Stages) {
    let outer = WATCHED.replace(Some(Stages::default()));
    let result = work();
    (result, WATCHED.replace(outer).unwrap_or_default())
}

/// Whether this thread is within [`watch`].
pub fn are_wanted() -> bool {
    WATCHED.with_borrow(Option::is_some)
}

/// Reports the IR of a variant after a pass.
pub fn after(pass: &'static str, variant: &str, kernel: &Kernel) {
    report(|stages| stages.kernels.push((pass, variant.to_owned(), kernel.clone())));
}

/// Reports code in one of a printer's languages.
pub fn listing(language: &'static str, symbol: &str, code: impl FnOnce() -> String) {
    report(|stages| stages.listings.push((language, symbol.to_owned(), code())));
}

fn report(add: impl FnOnce(&mut Stages)) {
    WATCHED.with_borrow_mut(|stages| stages.as_mut().map(add));
}
