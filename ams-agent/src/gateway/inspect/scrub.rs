//! Blanks secrets out of a reply as it streams, in case the server echoes what it was sent.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use memchr::memmem;
use url::form_urlencoded;

/// Blanking anything shorter would damage ordinary replies.
const MIN_SECRET: usize = 8;
/// A piece that ends in fewer bytes of a secret than this is not held back, lest a stream stall
/// on a chance match. If the rest follows, the rest is blanked.
const MIN_HELD: usize = 5;
/// Replaces each byte, so that every length and frame stays right.
const BLANK: u8 = b'*';

#[derive(Clone, Default)]
pub struct Scrubber {
    secrets: Vec<Vec<u8>>,
    /// The end of the input so far, which may be the start of a secret.
    tail: Vec<u8>,
    /// How much of `tail` has been let out.
    sent: usize,
}

impl Scrubber {
    /// Also looks for it as it appears in base64, in a URL and in JSON.
    pub fn add(&mut self, secret: &str) {
        if secret.len() < MIN_SECRET {
            return;
        }
        // The digits that depend on the secret alone, at each place in a group of three bytes.
        let in_base64 = (0..3).map(|lead: usize| {
            let digits = BASE64_STANDARD.encode("\0".repeat(lead) + secret);
            digits[(lead * 8).div_ceil(6)..(lead + secret.len()) * 8 / 6].to_owned()
        });
        let in_url = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let forms = [secret.to_owned(), in_url, secret.replace('/', "\\/")];
        for form in forms.into_iter().chain(in_base64).map(String::into_bytes) {
            if !self.secrets.contains(&form) {
                self.secrets.push(form);
            }
        }
    }

    pub fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if let Some(blanked) = self.blanked(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&blanked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
    }

    /// What may be let out now that `piece` has arrived.
    pub fn feed(&mut self, piece: Bytes) -> Bytes {
        let mut bytes = match self.tail.as_slice() {
            [] => piece,
            tail => [tail, &piece].concat().into(),
        };
        if let Some(blanked) = self.blanked(&bytes) {
            bytes = blanked.into();
        }
        let starts = |secret: &Vec<u8>| {
            let mut lengths = (1..secret.len().min(bytes.len() + 1)).rev();
            lengths.find(|&length| {
                bytes[bytes.len() - length] == secret[0] && bytes.ends_with(&secret[..length])
            })
        };
        let open = self.secrets.iter().filter_map(starts).max().unwrap_or(0);
        let tail_at = bytes.len() - open;
        let end = if open < MIN_HELD {
            bytes.len()
        } else {
            tail_at.max(self.sent)
        };
        let ready = bytes.slice(self.sent..end);
        (self.tail, self.sent) = (bytes[tail_at..].to_vec(), end - tail_at);
        ready
    }

    /// What was held back, at the end of the stream.
    pub fn finish(&mut self) -> Bytes {
        Bytes::from(std::mem::take(&mut self.tail)).slice(std::mem::take(&mut self.sent)..)
    }

    fn held(&self) -> usize {
        self.tail.len() - self.sent
    }

    fn blanked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut copy = None;
        for secret in &self.secrets {
            for at in memmem::find_iter(bytes, secret) {
                copy.get_or_insert_with(|| bytes.to_vec())[at..at + secret.len()].fill(BLANK);
            }
        }
        copy
    }
}

pub struct Scrubbed {
    body: Incoming,
    scrubber: Scrubber,
    trailers: Option<HeaderMap>,
    has_ended: bool,
}

impl Scrubbed {
    pub fn new(body: Incoming, scrubber: Scrubber) -> Self {
        Self {
            has_ended: body.is_end_stream(),
            body,
            scrubber,
            trailers: None,
        }
    }
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while !this.has_ended {
            let frame = ready!(Pin::new(&mut this.body).poll_frame(context)).transpose()?;
            let bytes = match frame.map(Frame::into_data) {
                Some(Ok(piece)) => this.scrubber.feed(piece),
                last => {
                    this.trailers = last.and_then(|frame| frame.err()?.into_trailers().ok());
                    this.has_ended = true;
                    this.scrubber.finish()
                }
            };
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            this.scrubber.headers(&mut trailers);
            Ok(Frame::trailers(trailers))
        }))
    }

    fn is_end_stream(&self) -> bool {
        let drained = self.has_ended || self.body.is_end_stream();
        drained && self.scrubber.held() == 0 && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.body.size_hint().exact();
        left.map_or_else(SizeHint::new, |left| {
            SizeHint::with_exact(left + self.scrubber.held() as u64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubber() -> Scrubber {
        let mut scrubber = Scrubber::default();
        scrubber.add("sk-sk-real-value");
        scrubber
    }

    #[test]
    fn a_secret_is_blanked_wherever_the_stream_is_cut() {
        let text = "a sk-sk-sk-real-value b sk-sk-real";
        for size in 1..=text.len() {
            let mut scrubber = scrubber();
            let pieces = text.as_bytes().chunks(size).map(Bytes::from_static);
            let mut out: Vec<u8> = pieces.flat_map(|piece| scrubber.feed(piece)).collect();
            out.extend(scrubber.finish());
            let out = String::from_utf8(out).unwrap();
            assert_eq!(out.len(), text.len());
            assert!(out.ends_with("************ b sk-sk-real"), "{size}: {out}");
        }
    }

    #[test]
    fn it_is_blanked_inside_base64_at_every_offset() {
        for user in ["a:", "ab:", "abc:"] {
            let encoded = BASE64_STANDARD.encode(format!("{user}sk-sk-real-value!"));
            let out = scrubber().feed(encoded.into());
            assert!(out.iter().filter(|byte| **byte == BLANK).count() >= 20);
        }
    }

    #[test]
    fn a_chance_match_of_a_few_bytes_is_not_held_back() {
        assert_eq!(scrubber().feed("data: task".into()), "data: task");
    }
}
