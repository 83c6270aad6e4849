//! Instruments that run inside the lab, so that no figure includes the cost of entering it.
//! Each prints seconds, but for `peak`.

use std::io::{self, BufRead, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use super::statistics::median;

/// Before each run, so that none pays for what the kernel or the host agent does after the last.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Probe {
    /// The median time until a command exits
    Exit(Timed),
    /// The median time until a command first prints, or else exits
    Output(Timed),
    /// The median time of a connection
    Connect {
        destination: String,
        count: usize,
        /// Also send a request and read the reply
        #[arg(long)]
        exchange: bool,
    },
    /// How long ago the time on the first line of the input was
    Age,
    /// The most MiB that a command, or any process that it waited for, had resident
    Peak {
        #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Timed {
    runs: usize,
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Probe {
    pub fn run(&self) -> Result<()> {
        let figure = match self {
            Self::Exit(timed) => repeat(timed.runs, || Ok(timed.once()?.1))?,
            Self::Output(timed) => repeat(timed.runs, || Ok(timed.once()?.0))?,
            Self::Connect {
                destination,
                count,
                exchange,
            } => connect(destination, *count, *exchange)?,
            Self::Age => age()?,
            Self::Peak { command } => peak(command)?,
        };
        println!("{figure}");
        Ok(())
    }
}

impl Timed {
    fn once(&self) -> Result<(f64, f64)> {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        std::thread::sleep(PAUSE);
        let start = Instant::now();
        let mut child = command.spawn()?;
        let mut output = io::BufReader::new(child.stdout.take().context("no pipe")?);
        output.fill_buf()?;
        let first = start.elapsed().as_secs_f64();
        io::copy(&mut output, &mut io::sink())?;
        let status = child.wait()?;
        ensure!(status.success(), "{:?} failed ({status})", self.command);
        Ok((first, start.elapsed().as_secs_f64()))
    }
}

fn repeat(count: usize, mut once: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median(
        &(0..count).map(|_| once()).collect::<Result<Vec<_>>>()?,
    ))
}

fn connect(destination: &str, count: usize, exchange: bool) -> Result<f64> {
    let address = destination
        .to_socket_addrs()?
        .next()
        .context("no address")?;
    repeat(count, || {
        let start = Instant::now();
        let mut stream = TcpStream::connect(address)?;
        if exchange {
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
            ensure!(stream.read_to_end(&mut Vec::new())? > 0, "no reply");
        } else {
            // A reset, or ports that linger after closing would slow each later round.
            rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
        }
        drop(stream);
        Ok(start.elapsed().as_secs_f64())
    })
}

fn peak(command: &[String]) -> Result<f64> {
    let command = command.to_vec();
    Timed { runs: 1, command }.once()?;
    Ok(getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0)
}

pub fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

fn age() -> Result<f64> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let age = now() - line.trim().parse::<f64>()?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(age)
}
