//! The threads that run CPU grids.
//!
//! The pool serves one grid at a time. Its caller publishes a job, works on it, closes it when no task is left to
//! claim, and waits only for the workers that joined. So a worker that is asleep, or was never started, delays nothing.
//! A caller that finds the pool taken works alone, and tries again between runs of tasks.

use std::ffi::OsStr;
use std::hint::spin_loop;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex, Once, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tilekiln_bundle::CpuEntry;

use super::block::{Block, LINE};
use super::spans;
use crate::Result;
use crate::error::error;

const MAX_THREADS: usize = 1024;

/// How long a thread spins before it sleeps. Waking one takes tens of microseconds, so this spans the gap between the
/// launches of a busy program.
const SPIN: Duration = Duration::from_micros(250);

/// `Pool::state` holds the number of workers in the job, then this bit while more may join, then the job's number.
const OPEN: u64 = 1 << 16;
const WORKERS: u64 = OPEN - 1;
const NEXT_JOB: u64 = OPEN << 1;

pub(super) struct Pool {
    /// The most threads that work on a grid, counting its caller.
    pub threads: usize,
    started: Once,
    taken: AtomicBool,
    state: Line<AtomicU64>,
    job: AtomicPtr<Job<'static>>,
    idle: Waiters,
    caller: Waiters,
}

/// Keeps a busy word from sharing its cache line, or the neighbour that is fetched with it.
#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

/// One grid with its arguments.
pub(super) struct Grid<'a> {
    pub entry: CpuEntry,
    pub words: &'a [u64],
    pub tasks: u64,
    pub threads: usize,
    pub scratch_bytes: u32,
}

struct Job<'a> {
    grid: &'a Grid<'a>,
    next: Line<AtomicU64>,
    status: AtomicU32,
}

impl Pool {
    /// The process' pool. Its workers start when a grid first needs them.
    pub fn get() -> Result<&'static Pool> {
        static POOL: OnceLock<Result<Pool>> = OnceLock::new();
        let pool = POOL.get_or_init(|| thread_count(std::env::var_os("TILEKILN_THREADS").as_deref()).map(Pool::new));
        pool.as_ref().map_err(Clone::clone)
    }

    fn new(threads: usize) -> Pool {
        Pool {
            threads,
            started: Once::new(),
            taken: AtomicBool::new(false),
            state: Line::default(),
            job: AtomicPtr::default(),
            idle: Waiters::default(),
            caller: Waiters::default(),
        }
    }

    /// Runs every task, or stops early at a failed one, and returns the status.
    ///
    /// # Safety
    ///
    /// The words are valid for the entry, and `scratch` is the calling thread's, of the size that the grid needs.
    pub unsafe fn run(&'static self, grid: &Grid<'_>, scratch: *mut u8) -> u32 {
        if grid.threads == 1 {
            // SAFETY: the caller vouches for the grid.
            return unsafe { (grid.entry)(grid.words.as_ptr(), scratch, 0, grid.tasks) };
        }
        self.started.call_once(|| self.start());
        let job = Job { grid, next: Line::default(), status: AtomicU32::new(0) };
        while self.taken.swap(true, Acquire) {
            // SAFETY: the caller vouches for the grid.
            if !unsafe { job.advance(scratch) } {
                return job.status.into_inner();
            }
        }
        let state = &self.state.0;
        self.job.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        state.fetch_add(NEXT_JOB | OPEN, SeqCst);
        self.idle.wake(grid.threads - 1);
        // SAFETY: the caller vouches for the grid. Nothing here unwinds, so the job outlives the workers' use of it.
        while unsafe { job.advance(scratch) } {}
        state.fetch_and(!OPEN, SeqCst);
        self.caller.wait(|| state.load(SeqCst) & WORKERS == 0);
        self.taken.store(false, Release);
        job.status.into_inner()
    }

    /// Keeps each worker that is awake, or wakes, from going to sleep until the result is dropped. So a plan wakes a
    /// worker at most once, however long its serial steps are.
    pub fn keep_awake(&self) -> impl Drop {
        struct Awake<'a>(&'a AtomicUsize);
        impl Drop for Awake<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.idle.vigils.fetch_add(1, Relaxed);
        Awake(&self.idle.vigils)
    }

    fn start(&'static self) {
        for number in 1..self.threads {
            // If the system refuses a thread, the others take its share.
            _ = thread::Builder::new().name(format!("tilekiln-{number}")).spawn(|| self.serve());
        }
    }

    fn serve(&self) {
        let (state, mut served, mut scratch) = (&self.state.0, 0, None);
        loop {
            self.idle.wait(|| state.load(SeqCst) / NEXT_JOB != served);
            let joined = state.try_update(SeqCst, SeqCst, |state| (state & OPEN != 0).then_some(state + 1));
            let (Ok(before) | Err(before)) = joined;
            served = before / NEXT_JOB;
            if joined.is_err() {
                continue;
            }
            // SAFETY: the job was open when this worker joined it, so its caller waits until the worker leaves.
            let job = unsafe { &*self.job.load(Relaxed) };
            // A worker that is not wanted, or gets no scratch, leaves the tasks to the others.
            if (before & WORKERS) + 1 < job.grid.threads as u64
                && let Ok(scratch) = Block::reuse(&mut scratch, job.grid.scratch_bytes.into(), LINE)
            {
                // SAFETY: the job's caller vouches for the grid, and the scratch is this thread's.
                while unsafe { job.advance(scratch) } {}
            }
            if state.fetch_sub(1, SeqCst) & (OPEN | WORKERS) == 1 {
                self.caller.wake(1);
            }
        }
    }
}

impl Job<'_> {
    /// Claims a run of tasks and does it. Returns whether there was one.
    ///
    /// # Safety
    ///
    /// As for [`Pool::run`].
    unsafe fn advance(&self, scratch: *mut u8) -> bool {
        let Grid { entry, words, tasks, threads, .. } = *self.grid;
        let end = |first| first + spans::claim(tasks - first, threads);
        let Ok(first) = self.next.0.try_update(Relaxed, Relaxed, |first| (first < tasks).then(|| end(first))) else {
            return false;
        };
        // SAFETY: the caller vouches for the grid, and no other thread has these tasks.
        let status = unsafe { entry(words.as_ptr(), scratch, first, end(first)) };
        if status != 0 {
            self.status.store(status, Relaxed);
            self.next.0.store(tasks, Relaxed);
        }
        true
    }
}

/// Threads that wait for a condition, by spinning and then by sleeping.
///
/// The condition is made true and tested with `SeqCst`, so either a sleeper sees it or the waker sees the sleeper.
#[derive(Default)]
struct Waiters {
    asleep: AtomicUsize,
    /// While this is not zero, they only spin.
    vigils: AtomicUsize,
    lock: Mutex<()>,
    bell: Condvar,
}

impl Waiters {
    fn wait(&self, ready: impl Fn() -> bool) {
        let mut since = None;
        loop {
            for _ in 0..128 {
                if ready() {
                    return;
                }
                spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() > SPIN && self.vigils.load(Relaxed) == 0 {
                break;
            }
            // The thread that is waited for may need this very core.
            thread::yield_now();
        }
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.asleep.fetch_add(1, SeqCst);
        let _guard = self.bell.wait_while(guard, |()| !ready());
        self.asleep.fetch_sub(1, SeqCst);
    }

    fn wake(&self, wanted: usize) {
        let asleep = self.asleep.load(SeqCst);
        if asleep == 0 {
            return;
        }
        // A thread that has counted itself holds the lock until it really sleeps.
        drop(self.lock.lock());
        if wanted >= asleep { self.bell.notify_all() } else { (0..wanted).for_each(|_| self.bell.notify_one()) }
    }
}

fn thread_count(setting: Option<&OsStr>) -> Result<usize> {
    let Some(setting) = setting.filter(|setting| !setting.is_empty()) else {
        return Ok(thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS)));
    };
    match setting.to_str().map(str::parse) {
        Some(Ok(count @ 1..=MAX_THREADS)) => Ok(count),
        _ => Err(error!(
            Invalid,
            "TILEKILN_THREADS is `{}`, but must be a number from 1 to {MAX_THREADS}",
            setting.display()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds one to each task's counter. The words are the counters' address and the task that fails.
    unsafe extern "C" fn count(words: *const u64, _: *mut u8, first: u64, last: u64) -> u32 {
        // SAFETY: `run` passes two words and a counter for each task.
        unsafe {
            (first..last).for_each(|task| *(*words as *mut u32).add(task as usize) += 1);
            u32::from((first..last).contains(&*words.add(1)))
        }
    }

    fn run(pool: &'static Pool, tasks: u64, threads: usize, failing: u64) -> (u32, Vec<u32>) {
        let mut counters = vec![0u32; tasks as usize];
        let words = [counters.as_mut_ptr() as u64, failing];
        let grid = Grid { entry: count, words: &words, tasks, threads, scratch_bytes: 0 };
        // SAFETY: the words are as `count` takes them, and it uses no scratch.
        (unsafe { pool.run(&grid, ptr::null_mut()) }, counters)
    }

    #[test]
    fn each_task_runs_once_with_many_callers_and_sleeping_workers() {
        let pool = &*Box::leak(Box::new(Pool::new(4)));
        thread::scope(|scope| {
            for caller in 0..4 {
                scope.spawn(move || {
                    for round in 0..400 {
                        let tasks = 1 + (round * 37 + caller) % 3000;
                        assert_eq!(run(pool, tasks, 1 + round as usize % 4, u64::MAX), (0, vec![1; tasks as usize]));
                        if round % 50 == 0 {
                            thread::sleep(4 * SPIN);
                        }
                    }
                });
            }
        });
    }

    #[test]
    fn a_sleeping_worker_wakes_and_its_caller_waits_for_it() {
        /// Neither task ends before both have begun, and the second outlasts the spin of the thread that waits.
        unsafe extern "C" fn meet(words: *const u64, _: *mut u8, _: u64, _: u64) -> u32 {
            // SAFETY: the word is the address of a live counter.
            let steps = unsafe { &*(*words as *const AtomicU32) };
            if steps.fetch_add(1, SeqCst) == 1 {
                thread::sleep(20 * SPIN);
                steps.fetch_add(1, SeqCst);
            }
            while steps.load(SeqCst) < 2 {
                thread::yield_now();
            }
            0
        }
        let pool = &*Box::leak(Box::new(Pool::new(2)));
        for _ in 0..5 {
            let steps = AtomicU32::new(0);
            let words = [ptr::from_ref(&steps) as u64];
            let grid = Grid { entry: meet, words: &words, tasks: 2, threads: 2, scratch_bytes: 0 };
            // SAFETY: the word is as `meet` takes it, and it uses no scratch.
            assert_eq!((unsafe { pool.run(&grid, ptr::null_mut()) }, steps.load(SeqCst)), (0, 3));
            thread::sleep(20 * SPIN);
        }
    }

    #[test]
    fn a_worker_stays_awake_for_a_plan_and_sleeps_after_it() {
        let pool = &*Box::leak(Box::new(Pool::new(2)));
        let awake = pool.keep_awake();
        for _ in 0..3 {
            assert_eq!(run(pool, 100, 2, u64::MAX), (0, vec![1; 100]));
            thread::sleep(20 * SPIN);
            assert_eq!(pool.idle.asleep.load(SeqCst), 0);
        }
        drop(awake);
        while pool.idle.asleep.load(SeqCst) == 0 {
            thread::sleep(SPIN);
        }
    }

    #[test]
    fn a_failed_task_gives_its_status_and_leaves_the_pool_usable() {
        let pool = &*Box::leak(Box::new(Pool::new(3)));
        assert_eq!(run(pool, 1000, 3, 700).0, 1);
        assert_eq!(run(pool, 1000, 3, u64::MAX), (0, vec![1; 1000]));
    }

    #[test]
    fn a_bad_thread_count_is_an_error() {
        assert_eq!(thread_count(Some("3".as_ref())), Ok(3));
        for bad in ["0", "-1", "two", "1025", "2.5"] {
            let expect = format!("TILEKILN_THREADS is `{bad}`, but must be a number from 1 to 1024");
            assert_eq!(thread_count(Some(bad.as_ref())).unwrap_err().to_string(), expect);
        }
    }
}
