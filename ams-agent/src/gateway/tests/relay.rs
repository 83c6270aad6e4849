use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::gateway::parse::client_hello::tests::hello_for;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Allows `a.test` and `b.test` on the port of a new server.
async fn rig() -> (Rig, TcpListener, u16) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = server.local_addr().unwrap().port();
    let rules = ["a.test", "b.test", "localhost"].map(|host| format!("{host}:{port}"));
    let mut rules = allowing(&rules.each_ref().map(String::as_str));
    rules.deny("denied.test".parse().unwrap());
    let upstream = ResolverConfig::from_name_servers(Vec::new());
    (Rig::new(rules, upstream).await, server, port)
}

async fn say(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).await.unwrap();
}

async fn hear(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    let mut heard = vec![0; bytes.as_ref().len()];
    stream.read_exact(&mut heard).await.unwrap();
    assert!(
        heard == bytes.as_ref(),
        "{}",
        heard[..heard.len().min(200)].escape_ascii()
    );
}

async fn rest(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

async fn head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

fn get(host: &str, headers: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n")
}

#[tokio::test]
async fn tls_is_spliced_whole_with_a_half_close_and_another_name_gets_an_alert() {
    let (rig, server, port) = rig().await;
    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, hello_for("c.test")).await;
    assert_eq!(rest(&mut client).await.as_bytes(), [21, 3, 3, 0, 2, 2, 49]);

    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, hello_for("a.test")).await;
    client.shutdown().await.unwrap();
    let (mut peer, _) = server.accept().await.unwrap();
    hear(&mut peer, hello_for("a.test")).await;
    assert_eq!(rest(&mut peer).await, "");
    let bulk: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(40_000);
    tokio::join!(say(&mut peer, &bulk), hear(&mut client, &bulk));
    assert_eq!(refusals(&rig.events), ["c.test: no rule allows this name"]);
}

#[tokio::test]
async fn every_pipelined_request_is_checked_and_bodies_are_not_requests() {
    let (rig, server, port) = rig().await;
    let decoy = get("c.test", "").repeat(3000);
    let sized = get("a.test", &format!("Content-Length: {}\r\n", decoy.len())) + &decoy;
    let all = [&*sized, &sized, &get("b.test", ""), &get("c.test", "")].concat();
    let chunks = format!("{:x}\r\n{OK}\r\n0\r\n\r\n", OK.len());
    let chunked = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}");
    let mut client = rig.connect(SHARED, port).await;
    let serving = async {
        let (mut first, _) = server.accept().await.unwrap();
        for reply in [OK, &chunked] {
            hear(&mut first, &sized).await;
            say(&mut first, reply).await;
        }
        let (mut second, _) = server.accept().await.unwrap();
        hear(&mut second, get("b.test", "")).await;
        say(&mut second, OK).await;
        assert_eq!(rest(&mut first).await + &rest(&mut second).await, "");
    };
    tokio::join!(say(&mut client, all), serving);
    let replies = rest(&mut client).await;
    assert!(
        replies.starts_with(&format!("{OK}{chunked}{OK}HTTP/1.1 403")),
        "{replies}"
    );
    assert!(replies.contains(&format!("--allow c.test:{port}")));
}

#[tokio::test]
async fn bytes_pass_unread_only_after_the_servers_101() {
    let (rig, server, port) = rig().await;
    let (upgrade, smuggled) = (get("a.test", "Upgrade: websocket\r\n"), get("c.test", ""));
    for (reply, passes) in [(OK, false), ("HTTP/1.1 101 Go\r\n\r\n", true)] {
        let mut client = rig.connect(SHARED, port).await;
        say(&mut client, upgrade.clone() + &smuggled).await;
        client.shutdown().await.unwrap();
        let (mut peer, _) = server.accept().await.unwrap();
        assert!(head(&mut peer).await.contains("Upgrade: websocket"));
        say(&mut peer, reply).await;
        hear(&mut client, &reply[..12]).await;
        assert_eq!(rest(&mut peer).await, if passes { &smuggled } else { "" });
    }
}

#[tokio::test]
async fn a_continue_comes_before_the_body() {
    let (rig, server, port) = rig().await;
    let headers = "Expect: 100-continue\r\nContent-Length: 1\r\n";
    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, get("a.test", headers)).await;
    let (mut peer, _) = server.accept().await.unwrap();
    hear(&mut peer, get("a.test", headers)).await;
    say(&mut peer, "HTTP/1.1 100 Continue\r\n\r\n").await;
    hear(&mut client, "HTTP/1.1 100 Continue\r\n\r\n").await;
    say(&mut client, "x").await;
    hear(&mut peer, "x").await;
    say(&mut peer, "HTTP/1.0 200 OK\r\n\r\nto the end").await;
    drop(peer);
    assert_eq!(rest(&mut client).await, "HTTP/1.0 200 OK\r\n\r\nto the end");
}

#[tokio::test]
async fn a_chunked_request_is_framed_anew_and_loses_its_h2c_offer() {
    let (rig, server, port) = rig().await;
    let headers = "Upgrade: h2c\r\nTransfer-Encoding: chunked\r\n";
    let post = get("a.test", headers).replace("GET", "POST");
    let mut client = rig.connect(SHARED, port).await;
    say(
        &mut client,
        post + "01;x\r\na\r\n0\r\n\r\n" + &get("c.test", ""),
    )
    .await;
    let (mut peer, _) = server.accept().await.unwrap();
    let sent = head(&mut peer).await;
    assert!(!sent.contains("h2c"), "{sent}");
    hear(&mut peer, "1\r\na\r\n0\r\n\r\n").await;
    say(&mut peer, OK).await;
    let replies = rest(&mut client).await;
    assert!(replies.contains("okHTTP/1.1 403"), "{replies}");
    assert_eq!(rest(&mut peer).await, "");
}

#[tokio::test]
async fn an_ambiguous_request_is_refused_and_recorded() {
    let (rig, _server, port) = rig().await;
    let chunked = get("a.test", "Transfer-Encoding: chunked\r\n").replace("GET", "POST");
    for (request, status) in [
        (get("a.test", "Host: a.test\r\n"), 403),
        (get("a.test", "").replace(" / ", " http://b.test/ "), 403),
        (
            get("a.test", "").replace("GET /", "CONNECT a.test:443"),
            403,
        ),
        (
            get("a.test", "Content-Length: 1\r\nContent-Length: 2\r\n"),
            400,
        ),
        (get("a.test", "Host : c.test\r\n"), 400),
        (chunked.replace("chunked", "gzip, chunked"), 403),
        (chunked + "0x1\r\na\r\n", 403),
    ] {
        let mut client = rig.connect(SHARED, port).await;
        say(&mut client, &request).await;
        let reply = rest(&mut client).await;
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}")),
            "{request}{reply}"
        );
        assert_eq!(refusals(&rig.events).len(), 1, "{request}");
        lock(&rig.events).clear();
    }
}

#[tokio::test]
async fn nameless_traffic_passes_only_to_an_allowed_address_and_a_denied_name_never() {
    let (rig, server, port) = rig().await;
    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, "SSH-2.0-x\r\n").await;
    assert!(client.read_u8().await.is_err());
    let mut client = rig.connect(Ipv4Addr::LOCALHOST, port).await;
    say(&mut client, get("denied.test", "")).await;
    assert!(rest(&mut client).await.starts_with("HTTP/1.1 403"));
    assert_eq!(refusals(&rig.events).len(), 2);

    let mut client = rig.connect(Ipv4Addr::LOCALHOST, port).await;
    say(&mut client, "SSH-2.0-y\r\n").await;
    hear(&mut server.accept().await.unwrap().0, "SSH-2.0-y\r\n").await;
    let mut silent = rig.connect(Ipv4Addr::LOCALHOST, port).await;
    let (mut peer, _) = server.accept().await.unwrap();
    say(&mut peer, "220 ready").await;
    hear(&mut silent, "220 ready").await;
}

#[tokio::test]
async fn a_connection_is_reset_when_its_rule_goes() {
    let (rig, server, port) = rig().await;
    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, hello_for("a.test")).await;
    let (mut peer, _) = server.accept().await.unwrap();
    hear(&mut peer, hello_for("a.test")).await;
    rig.gateway.set_rules(Arc::default()).await.unwrap();
    for end in [&mut client, &mut peer] {
        let error = end.read_u8().await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
}

#[tokio::test]
async fn a_stranger_is_closed_unread() {
    let (rig, _server, port) = rig().await;
    let mut client = rig.connect(SHARED, port).await;
    *lock(&rig.kernel.destination) = None;
    assert_eq!(rest(&mut client).await, "");
    assert!(lock(&rig.events).is_empty());
}

#[tokio::test]
async fn a_slow_client_gets_the_whole_reply_of_a_server_that_has_reset() {
    let (rig, server, port) = rig().await;
    let mut client = rig.connect(SHARED, port).await;
    say(&mut client, hello_for("a.test")).await;
    let (mut peer, _) = server.accept().await.unwrap();
    hear(&mut peer, hello_for("a.test")).await;
    let reply = vec![7; 1_000_000];
    say(&mut peer, &reply).await;
    crate::gateway::relay::delivered(&peer).await.unwrap();
    drop(peer);
    for piece in reply.chunks(10_000) {
        // As an HTTP/2 client acknowledges what it reads.
        client.write_all(b"more").await.ok();
        hear(&mut client, piece).await;
    }
}

#[tokio::test]
async fn every_stream_of_cleartext_http2_is_checked() {
    use http_body_util::Empty;
    use hyper_util::rt::{TokioExecutor, TokioIo};

    let (rig, server, port) = rig().await;
    tokio::spawn(async move {
        let peer = TokioIo::new(server.accept().await.unwrap().0);
        let service = hyper::service::service_fn(async |request: http::Request<_>| {
            let reply = http::Response::builder().header("for", request.uri().host().unwrap());
            reply.body(String::new())
        });
        let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        server.serve_connection(peer, service).await
    });
    let client = TokioIo::new(rig.connect(SHARED, port).await);
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), client);
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    for (host, status) in [("a.test", 200), ("c.test", 403), ("a.test", 200)] {
        let request = http::Request::get(format!("http://{host}/"));
        let request = request.body(Empty::<bytes::Bytes>::new()).unwrap();
        let reply = sender.send_request(request).await.unwrap();
        assert_eq!(reply.status(), status);
        assert_eq!(reply.headers().contains_key("for"), status == 200);
    }
}
