//! The driver's state: its devices and contexts, and each thread's current context.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use cudarc::driver::sys::CUresult::{self, *};
use tilekiln_ptx_sim::{Device, Kernel, Module};

use crate::settings::{Settings, Version};
use crate::{Status, refuse};

/// A context, stream, event, module or function. Zero is the null handle.
pub type Handle = usize;

pub struct Driver {
    pub settings: &'static Settings,
    pub cards: Vec<Card>,
    pub contexts: Mutex<BTreeMap<Handle, Arc<Context>>>,
    /// Each stream's context.
    pub streams: Mutex<BTreeMap<Handle, Handle>>,
    pub events: Mutex<BTreeMap<Handle, Event>>,
    pub allocations: AtomicU64,
    pub launches: AtomicU64,
}

pub struct Card {
    pub capability: Version,
    pub used_bytes: AtomicUsize,
    /// The handle of the primary context, which exists while it is retained.
    pub primary: Handle,
    pub retains: Mutex<usize>,
    /// Set when the card is lost, which outlasts its contexts.
    pub lost: OnceLock<()>,
}

pub struct Context {
    pub handle: Handle,
    pub ordinal: usize,
    pub card: &'static Card,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub device: Device,
    pub used_bytes: usize,
    pub modules: BTreeMap<Handle, Module>,
    pub functions: BTreeMap<Handle, Function>,
    /// After a kernel's fault, every call on the context gives this.
    pub failure: Option<CUresult>,
}

pub struct Function {
    pub module: Handle,
    pub kernel: Kernel,
    pub most_dynamic_shared: usize,
}

pub struct Event {
    pub context: Handle,
    pub timed: bool,
    pub recorded: Option<Instant>,
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

thread_local! {
    /// The last is the current context.
    pub static CONTEXT_STACK: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

pub fn settings() -> Status<&'static Settings> {
    static SETTINGS: OnceLock<Status<Settings>> = OnceLock::new();
    let read = || Settings::from_environment().map_err(|reason| refuse(CUDA_ERROR_INVALID_VALUE, reason));
    SETTINGS.get_or_init(read).as_ref().map_err(|&code| code)
}

pub fn initialize() -> Status {
    let settings = settings()?;
    if settings.capabilities.is_empty() {
        return Err(CUDA_ERROR_NO_DEVICE);
    }
    let card = |&capability| Card {
        capability,
        used_bytes: 0.into(),
        primary: new_handle(),
        retains: 0.into(),
        lost: OnceLock::new(),
    };
    DRIVER.get_or_init(|| Driver {
        settings,
        cards: settings.capabilities.iter().map(card).collect(),
        contexts: Mutex::default(),
        streams: Mutex::default(),
        events: Mutex::default(),
        allocations: 0.into(),
        launches: 0.into(),
    });
    Ok(())
}

pub fn driver() -> Status<&'static Driver> {
    DRIVER.get().ok_or(CUDA_ERROR_NOT_INITIALIZED)
}

pub fn card(ordinal: i32) -> Status<&'static Card> {
    driver()?.cards.get(ordinal as usize).ok_or(CUDA_ERROR_INVALID_DEVICE)
}

pub fn new_handle() -> Handle {
    // Handles 1 and 2 are default streams.
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The calling thread's context, or zero. A thread whose locals are being destroyed has none.
pub fn current_handle() -> Handle {
    CONTEXT_STACK.try_with(|stack| stack.borrow().last().copied()).ok().flatten().unwrap_or(0)
}

impl Context {
    pub fn create(handle: Handle, ordinal: i32) -> Status {
        let context = Context { handle, ordinal: ordinal as usize, card: card(ordinal)?, state: Mutex::default() };
        lock(&driver()?.contexts).insert(handle, Arc::new(context));
        Ok(())
    }

    /// Frees all that the context owns.
    pub fn destroy(handle: Handle) -> Status {
        let driver = driver()?;
        let context = lock(&driver.contexts).remove(&handle).ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        context.card.used_bytes.fetch_sub(lock(&context.state).used_bytes, Ordering::Relaxed);
        lock(&driver.streams).retain(|_, owner| *owner != handle);
        lock(&driver.events).retain(|_, event| event.context != handle);
        Ok(())
    }

    pub fn find(handle: Handle) -> Status<Arc<Context>> {
        let missing = if handle == 0 { CUDA_ERROR_INVALID_CONTEXT } else { CUDA_ERROR_CONTEXT_IS_DESTROYED };
        lock(&driver()?.contexts).get(&handle).cloned().ok_or(missing)
    }

    pub fn current() -> Status<Arc<Context>> {
        Context::find(current_handle())
    }

    /// The context that a stream belongs to; the default streams belong to the current one.
    pub fn of_stream(stream: Handle) -> Status<Arc<Context>> {
        if stream <= 2 {
            return Context::current();
        }
        let owner = lock(&driver()?.streams).get(&stream).copied();
        Context::find(owner.ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    /// The current context, which must be the one that can put work on `stream`.
    pub fn current_with(stream: Handle) -> Status<Arc<Context>> {
        let current = Context::current()?;
        if Context::of_stream(stream)?.handle == current.handle {
            return Ok(current);
        }
        Err(refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is not of the current context"))
    }

    /// The context's state, unless it has failed.
    pub fn state(&self) -> Status<MutexGuard<'_, State>> {
        let state = lock(&self.state);
        match state.failure {
            _ if self.card.lost.get().is_some() => Err(CUDA_ERROR_ECC_UNCORRECTABLE),
            Some(code) => Err(code),
            None => Ok(state),
        }
    }

    pub fn check(&self) -> Status {
        self.state().map(drop)
    }
}
