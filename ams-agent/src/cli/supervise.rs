//! `ams supervise`, by which a server starts an attempt: a `RunSpec` on stdin, where no other user
//! sees it, and a `Started` on stdout.

use std::io::{Write, stdin, stdout};

use anyhow::Context;

use super::messages::be_quiet;
use crate::attempt::{self, Audience};
use crate::enforcer::client::Link;

pub fn run(link: &mut Link) -> anyhow::Result<u8> {
    be_quiet();
    let spec = serde_json::from_reader(stdin()).context("this command is for `ams serve`")?;
    // If this fails, the server sees the end of the pipe, and knows as much.
    let tell =
        |started| drop(serde_json::to_string(&started).map(|line| writeln!(stdout(), "{line}")));
    attempt::run(&spec, Audience::Server(&tell), link)
}
