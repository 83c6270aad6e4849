//! Stand-ins for web APIs: a closure behind one of the lab's sites.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::{Lab, Listener, Side};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query, as it was sent.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Writes a body bit by bit.
type Producer = Box<dyn FnOnce(&mut dyn Write)>;

pub struct Reply {
    status: u16,
    headers: String,
    body: Producer,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            reader
                .read_until(b'\n', &mut head)
                .ok()
                .filter(|count| *count > 0)?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        let headers = parsed.headers.iter();
        let mut request = Self {
            method: parsed.method?.to_owned(),
            path: parsed.path?.to_owned(),
            headers: headers
                .map(|header| {
                    (
                        header.name.to_lowercase(),
                        String::from_utf8_lossy(header.value).into(),
                    )
                })
                .collect(),
            body: Vec::new(),
        };
        // nginx has already turned a chunked body into one of known length.
        request.body = vec![
            0;
            request
                .header("content-length")
                .unwrap_or("0")
                .parse()
                .ok()?
        ];
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let length = body.len().to_string();
        Self::stream(status, move |out| drop(out.write_all(&body)))
            .header("content-length", &length)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// Each write of `body` goes out at once.
    pub fn stream(status: u16, body: impl FnOnce(&mut dyn Write) + 'static) -> Self {
        Self {
            status,
            headers: String::new(),
            body: Box::new(body),
        }
    }

    /// Closes the client's connection without an answer.
    pub fn hang_up() -> Self {
        Self::new(200, "").header("x-accel-redirect", "@hang_up")
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

impl Lab {
    /// A site, with HTTP, HTTPS and HTTP/2, whose every request goes to `answer`.
    pub fn mock(
        &self,
        name: &str,
        addresses: &[&str],
        answer: impl Fn(Request) -> Reply + Send + Sync + 'static,
    ) -> Listener {
        let backend = self.tcp_with(Side::Server, "127.0.0.1:0", move |mut stream| {
            let Some(request) = Request::read(&stream) else {
                return;
            };
            let Reply {
                status,
                headers,
                body,
            } = answer(request);
            stream.set_nodelay(true).ok();
            let head = format!("HTTP/1.1 {status} Lab\r\nconnection: close\r\n{headers}\r\n");
            if stream.write_all(head.as_bytes()).is_ok() {
                body(&mut stream);
            }
        });
        let config = format!(
            "underscores_in_headers on;
             location / {{ proxy_pass http://{}; proxy_set_header Host $http_host; proxy_buffering off; }}
             location @hang_up {{ return 444; }}",
            backend.address
        );
        self.site(name, addresses, &config);
        backend
    }
}
