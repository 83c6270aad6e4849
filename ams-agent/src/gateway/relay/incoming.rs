//! A socket, with the bytes that were read from it to be judged and are not yet passed on.

use std::io;

use bytes::{Buf, BytesMut};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::splice::{Pipes, end_writing, send};
use crate::gateway::flow::LINGER;
use crate::gateway::parse::{ParseError, Parsed};

const READ_SIZE: usize = 8 * 1024;
const ENDED_EARLY: ParseError = ParseError::Malformed("it ended before it named a host");

pub struct Incoming<'a> {
    pub socket: &'a TcpStream,
    pub held: BytesMut,
    pub pipes: &'a Pipes,
}

impl<'a> Incoming<'a> {
    pub fn new(socket: &'a TcpStream, pipes: &'a Pipes) -> Self {
        Self {
            socket,
            held: BytesMut::new(),
            pipes,
        }
    }

    /// Reads more; false at the end of the stream. Safe to cancel.
    pub async fn fill(&mut self) -> io::Result<bool> {
        loop {
            tokio::task::coop::consume_budget().await;
            self.socket.readable().await?;
            self.held.reserve(READ_SIZE);
            match self.socket.try_read_buf(&mut self.held) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result.map(|count| count > 0),
            }
        }
    }

    /// Waits until something is held; false at the end of the stream.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        Ok(!self.held.is_empty() || self.fill().await?)
    }

    /// Reads until `parser` has enough. The parsers' own limits bound what is held.
    pub async fn parse<T>(
        &mut self,
        parser: impl Fn(&[u8]) -> Parsed<T>,
    ) -> io::Result<Result<T, ParseError>> {
        loop {
            if let Some(parsed) = parser(&self.held).transpose() {
                return Ok(parsed);
            }
            if !self.fill().await? {
                return Ok(Err(ENDED_EARLY));
            }
        }
    }

    /// Sends the next `length` bytes. False if the stream ends first, which is passed on.
    pub async fn pass(&mut self, length: u64, to: &TcpStream) -> io::Result<bool> {
        let held = length.min(self.held.len() as u64);
        send(to, &self.held[..held as usize]).await?;
        self.held.advance(held as usize);
        let is_whole = held + self.pipes.forward(self.socket, to, length - held).await? == length;
        if !is_whole {
            end_writing(to);
        }
        Ok(is_whole)
    }

    /// Sends all that is held, and frees the buffer.
    pub async fn flush(&mut self, to: &TcpStream) -> io::Result<()> {
        send(to, &std::mem::take(&mut self.held)).await
    }

    /// Sends a last answer. Closing with input unread would reset the connection and lose it.
    pub async fn close_with(&mut self, answer: &[u8]) -> io::Result<()> {
        let closing = async {
            send(self.socket, answer).await?;
            end_writing(self.socket);
            while self.fill().await? {
                self.held.clear();
            }
            Ok(())
        };
        timeout(LINGER, closing).await?
    }
}
