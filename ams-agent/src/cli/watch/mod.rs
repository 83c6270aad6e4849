//! `ams watch`: attempts as they run, and their requests.

mod board;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::board::Board;
use super::answer::{decide, operators_catalog};
use super::options::Common;
use crate::approvals::Answer;
use crate::attempt::Catalog;
use crate::enforcer::client::Link;
use crate::store::ledger::Scope;

const REFRESH: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The policy, which names the ledger
    #[arg(long, value_name = "FILE")]
    policy: Option<std::path::PathBuf>,
}

impl Args {
    pub fn run(self, link: &mut Link) -> Result<()> {
        let catalog = operators_catalog(&Common {
            policy: self.policy,
            json: false,
        })?;
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "this needs a terminal: `ams list` and `ams requests --pending` print the same"
        );
        // A line on stderr would garble the screen.
        log::set_max_level(log::LevelFilter::Off);
        let watched = watch(&mut ratatui::try_init()?, &catalog, link);
        ratatui::try_restore()?;
        watched
    }
}

fn watch(terminal: &mut DefaultTerminal, catalog: &Catalog, link: &mut Link) -> Result<()> {
    let mut board = Board::default();
    loop {
        let size = terminal.size()?;
        match board.refresh(catalog, (size.width, size.height)) {
            Ok(true) => super::table::print("\x07")?,
            Ok(false) => {}
            Err(error) => board.message = format!("{error:#}"),
        }
        terminal.draw(|frame| view::draw(frame, &board))?;
        let Some(Event::Key(key)) = event::poll(REFRESH)?.then(event::read).transpose()? else {
            continue;
        };
        let approve = |scope| Answer::Approve {
            scope: Some(scope),
            span: None,
        };
        let answer = match (key.code, key.modifiers) {
            (KeyCode::Char('q') | KeyCode::Esc, _)
            | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(()),
            (KeyCode::Char('a'), KeyModifiers::NONE) => approve(Scope::Attempt),
            (KeyCode::Char('r'), KeyModifiers::NONE) => approve(Scope::Repo),
            (KeyCode::Char('x'), KeyModifiers::NONE) => Answer::Reject,
            (code, _) => {
                board.steer(code);
                continue;
            }
        };
        if let Some(id) = board.request_to_answer() {
            board.message = match decide(catalog, id, answer, None, link) {
                Ok((_, silent)) if !silent.is_empty() => {
                    format!("{id} is not known to be in force: {}", silent.join("; "))
                }
                Ok((request, _)) => format!(
                    "{id} {} {}",
                    request.rule,
                    super::requests::standing(&request)
                ),
                Err(error) => format!("{error:#}"),
            };
        }
    }
}
