//! One query in, one reply out. Only the name of an allowed A, AAAA, SRV or TXT query goes upstream.

use std::net::IpAddr;

use ams_ebpf_common::Process;
use hickory_resolver::proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_resolver::proto::rr::{DNSClass, Record, RecordType};

use super::resolver::{Found, ResolveError};
use crate::gateway::network::Network;
use crate::gateway::own;
use crate::rules::HostName;
use crate::types::event::{Event, Protocol, Verdict};

/// The largest datagram that crosses any network whole.
const EDNS_PAYLOAD: u16 = 1232;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Udp,
    Tcp,
}

/// `None` for bytes that are not a query.
pub async fn answer(
    network: &Network,
    bytes: &[u8],
    transport: Transport,
    process: &Process,
) -> Option<Vec<u8>> {
    let request = Message::from_vec(bytes).ok()?;
    if request.metadata.message_type != MessageType::Query {
        return None;
    }
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    if request.edns.is_some() {
        reply.edns.insert(Edns::new()).set_max_payload(EDNS_PAYLOAD);
    }
    match (&request.queries[..], request.metadata.op_code) {
        ([query], OpCode::Query) => {
            reply.add_query(query.clone());
            match look_up(network, query, process).await {
                // A CNAME chain is flattened: its other names are not the attempt's to ask for.
                Ok(Found { records, ttl }) => {
                    let record = |data| Record::from_rdata(query.name.clone(), ttl, data);
                    reply.add_answers(records.into_iter().map(record));
                }
                Err(code) => reply.metadata.response_code = code,
            }
        }
        (_, OpCode::Query) => reply.metadata.response_code = ResponseCode::FormErr,
        _ => reply.metadata.response_code = ResponseCode::NotImp,
    }
    let whole = reply.to_vec().ok()?;
    if transport == Transport::Udp && whole.len() > request.max_payload().min(EDNS_PAYLOAD).into() {
        return reply.truncate().to_vec().ok();
    }
    Some(whole)
}

/// A refusal is NXDOMAIN, since resolvers retry after REFUSED.
async fn look_up(
    network: &Network,
    query: &Query,
    process: &Process,
) -> Result<Found, ResponseCode> {
    let kind = query.query_type;
    network.looked_up.notify_one();
    // Servers and `getnameinfo` ask these in passing, and no rule could allow them.
    if kind == RecordType::PTR || query.query_class != DNSClass::IN {
        return Err(ResponseCode::NXDomain);
    }
    let refusal = |host: String, reason: String| Event {
        reason,
        ..Event::now(Verdict::Refused, host, None, Protocol::Dns).by(process)
    };
    let text = query.name.to_ascii();
    let Ok(name) = text.parse::<HostName>() else {
        (network.sink)(refusal(text, "this is not a host name".to_owned()));
        return Err(ResponseCode::NXDomain);
    };
    if network.own.as_ref().is_some_and(|own| own.has(&name)) {
        network.lookups.note(&name, None, kind, None);
        return Ok(Found::fixed(
            [own::ADDRESS].into_iter().filter(|_| kind == RecordType::A),
        ));
    }
    let rules = network.rules();
    let decision = rules.lookup(&name);
    let passes = decision.passes();
    let stem = network.resolver().search_stem(&name);
    let event = (decision.verdict != Verdict::Allowed)
        .then(|| decision.fill(refusal(name.to_string(), String::new())));
    // A stand-in for a guess would end the resolver's search too early.
    let is_guess =
        name.parents().count() == 0 || stem.as_ref().is_some_and(|stem| stem.parents().count() > 0);
    if let Some((operator, event)) = network.operator.as_ref().zip(event.as_ref())
        && !is_guess
        && !matches!(kind, RecordType::SRV | RecordType::TXT)
        && operator.would_ask(event)
        && network.addresses.has_room_to_ask(&name)
        && let Ok(address) = network.addresses.stand_in(&name).await
    {
        network.lookups.note(&name, stem.as_ref(), kind, None);
        return Ok(Found::fixed(
            [address].into_iter().filter(|_| kind == RecordType::A),
        ));
    }
    network.lookups.note(&name, stem.as_ref(), kind, event);
    if !passes {
        return Err(ResponseCode::NXDomain);
    }

    let fail = |reason: String| {
        (network.sink)(refusal(name.to_string(), reason));
        ResponseCode::ServFail
    };
    let code = |error| match error {
        ResolveError::NoSuchName => ResponseCode::NXDomain,
        ResolveError::Upstream => ResponseCode::ServFail,
        ResolveError::Flooded => fail(error.to_string()),
    };
    match kind {
        RecordType::A | RecordType::AAAA => {}
        // These open nothing: the host that an SRV record names needs a rule of its own.
        RecordType::SRV | RecordType::TXT => {
            return network.resolver().records(&name, kind).await.map_err(code);
        }
        // An HTTPS record would send the client to QUIC, or have it hide the name from the relay.
        _ => return Ok(Found::default()),
    }
    // A stand-in for `api.example.com.corp.example` would end the client's search too early.
    let is_expansion =
        stem.is_some_and(|stem| stem.parents().count() > 0 && rules.lookup(&stem).passes());
    let any_address = IpAddr::from([0; 4]);
    if network.proxies.may_carry(&name)
        && !is_expansion
        && !rules.stand_in_entries(&name, any_address).is_empty()
    {
        if kind == RecordType::AAAA {
            return Ok(Found::default());
        }
        let address = network.addresses.stand_in(&name).await;
        let address = address.map_err(|error| fail(error.to_string()))?;
        return Ok(Found::fixed([address]));
    }
    let found = network.resolver().lookup(&name, kind).await.map_err(code)?;
    let learned = network.addresses.learn(&name, &found.addresses()).await;
    learned.map_err(|error| fail(error.to_string()))?;
    Ok(found)
}
