//! The tiles that a loop carries: into its body, round to its top, and out through `break` and `continue`.

use tilekiln_ir::{Block, Const, DType, Exit, ExitKind, Stmt, Value};

use crate::recorder::{Recorder, RegionKind, Scope, with};
use crate::variables::{Snapshot, Variable, assign};

/// Records a `break` or a `continue`, and returns true, if its loop happens at run time.
#[track_caller]
pub fn jump(target: Option<Scope>, kind: ExitKind, variables: &mut [Variable<'_>]) -> bool {
    let Some(target) = target else { return false };
    with(|recorder| {
        if recorder.scope() != target {
            recorder.leave(target, kind, variables);
        } else if kind == ExitKind::Break {
            // Only an arm of a branch can leave a loop.
            let always = recorder.constant(Const::int(DType::Bool, 1));
            recorder.break_if(always, target, variables);
        }
    });
    true
}

impl Recorder {
    /// Opens a loop's body, and points the variables at the values that it carries.
    pub fn open_loop(&mut self, before: &Snapshot, variables: &mut [Variable<'_>]) {
        if self.regions.is_empty() {
            self.refuse(
                "this run-time loop is outside any grid",
                "use `grid` for the outermost loop, or put this one in `for () in grid(()) { .. }`",
            );
        }
        let inits: Vec<Value> = before.tiles.iter().map(|&(_, tile)| self.value(tile)).collect();
        self.open(RegionKind::Arm);
        let current: Vec<Value> =
            inits.into_iter().map(|init| self.argument(self.dtype(init), self.shape(init).clone())).collect();
        assign(variables, current.iter().map(|&value| self.tile(value)));
        self.regions.last_mut().expect("it was just opened").kind = RegionKind::Loop(current);
    }

    pub fn break_if(&mut self, condition: Value, target: Scope, variables: &[Variable<'_>]) {
        self.open(RegionKind::Arm);
        self.leave(target, ExitKind::Break, variables);
        let arms = [self.close().into_block(Vec::new()), Block::default()];
        self.push(Stmt::If { condition, arms, results: Vec::new() });
    }

    /// Ends the innermost region, which is an arm, with a jump.
    fn leave(&mut self, target: Scope, kind: ExitKind, variables: &[Variable<'_>]) {
        let innermost = self.regions.iter_mut().rfind(|region| !matches!(region.kind, RegionKind::Arm));
        let values = match innermost.filter(|region| region.scope == target).map(|region| &mut region.kind) {
            Some(RegionKind::Loop(current)) => {
                let current = current.clone();
                self.next_values(&current, &Snapshot::of(variables))
            }
            Some(RegionKind::Grid(continued)) if kind == ExitKind::Continue => {
                *continued = true;
                Vec::new()
            }
            Some(_) => self.refuse("a grid has no order, so `break` cannot leave it", "`continue` ends one iteration"),
            None => self.refuse(
                "`break` and `continue` can only name the innermost run-time loop",
                "set a `bool` tile, and test it in the outer loop",
            ),
        };
        self.regions.last_mut().expect("an arm is open").exit = Some(Exit { kind, values });
    }

    /// The variables' tiles, in the shapes that the loop carries.
    pub fn next_values(&mut self, current: &[Value], variables: &Snapshot) -> Vec<Value> {
        let mut next = Vec::new();
        for (&current, &(name, tile)) in current.iter().zip(&variables.tiles) {
            let (value, shape) = (self.value(tile), self.shape(current).clone());
            let gained = self.shape(value) - &shape;
            if !gained.is_empty() {
                let (gained, shape) = (self.spell_axes(&gained), self.spell_axes(&shape));
                self.refuse(
                    format!("`{name}` has {shape} before this loop, and gains {gained} inside it"),
                    "reduce over the loop's own axis before assigning, and start the variable with every other one",
                );
            }
            next.push(self.broadcast(value, &shape));
        }
        next
    }
}
