//! The commands. Each has a file with its `Arguments` and its `run`.

mod list;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists each instance, rung and variant, with its guards, tile sizes, bytes and revision
    List(list::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::List(arguments) => list::run(&arguments),
        }
    }
}
