//! Messages in Avro, whose schemas come from a fake schema registry.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::cluster::TestCluster;
use crate::shell::Shell;

/// The body with which the registry answers a request for this path, if it has one.
fn registry_response(path: &str) -> Option<Value> {
    let money = json!({"type": "record", "name": "Money", "namespace": "shop", "fields": [
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]});
    let order = json!({"type": "record", "name": "Order", "namespace": "shop", "fields": [
        {"name": "k", "type": "string"},
        {"name": "t", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "total", "type": ["null", "Money"]}]});
    Some(match path {
        "/schemas/ids/1" => {
            json!({"schema": order.to_string(), "references": [{"name": "shop.Money", "subject": "shop/money", "version": 3}]})
        }
        "/subjects/shop%2Fmoney/versions/3" => json!({"schema": money.to_string()}),
        "/schemas/ids/2" => json!({"schema": "\"string\""}),
        "/schemas/ids/3" => json!({"schema": "{}", "schemaType": "JSON"}),
        "/schemas/ids/4" => json!({"schema": "syntax = \"proto3\";", "schemaType": "PROTOBUF"}),
        _ => return None,
    })
}

/// Starts a fake registry and returns its address. It requires the user `me` with the password `p@ss`. It answers
/// the first request for a known schema with the status 503, so that the client has to retry.
pub fn start_registry() -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut has_failed_once = false;
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let path = request[0].split(' ').nth(1).unwrap();
            let is_authorized = request.iter().any(|line| line.ends_with(": Basic bWU6cEBzcw=="));
            let (status, body) = match registry_response(path) {
                _ if !is_authorized => (401, json!({})),
                Some(_) if !std::mem::replace(&mut has_failed_once, true) => (503, json!({})),
                Some(body) => (200, body),
                None => (404, json!({})),
            };
            drop(write!(client, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}"));
        }
    });
    address
}

pub fn values_and_keys_are_decoded_by_their_schemas() {
    let shell = Shell::with(&[("right.csv", "k,t,total\nA,2,-1.5\n")]);
    let cluster = TestCluster::external_or_mock();
    let registry = start_registry();
    let left = cluster.create_topic("left", 1);
    // In order: valid Avro, truncated Avro, JSON with a schema id, Protobuf, an unknown schema id, and plain JSON.
    let values: [&[u8]; 6] = [
        b"\0\0\0\0\x01\x02A\xd0\x0f\x02\x04\xff\x6a",
        b"\0\0\0\0\x01\x02B\xd0",
        b"\0\0\0\0\x03{\"k\":\"C\",\"t\":3}",
        b"\0\0\0\0\x04\0",
        b"\0\0\0\0\x09\0",
        b"{\"k\":\"D\",\"t\":4}",
    ];
    left.send_records(values.map(|value| left.record(0).key(&b"\0\0\0\0\x02\x02A"[..]).payload(value)));
    let join = format!("{left} right.csv --disorder 0 --left-id @key,k --compare total.amount=total");
    let rows = shell
        .join(&format!("{join} --schema-registry http://me:p%40ss@{registry}/"))
        .exits(0)
        .says(&["503"])
        .rows();
    let describe = |row: &Value| match row["reason"].as_str() {
        Some(reason_for_rejecting) => reason_for_rejecting.to_owned(),
        None => format!("{} {}", row["kind"], row["left"]),
    };
    let descriptions = Vec::from_iter(rows.iter().map(describe));
    assert_eq!(
        descriptions,
        [
            "invalid Avro for schema 1: it ends too soon",
            "schema 4 is of the type PROTOBUF, and only Avro and JSON can be decoded",
            "schema 9 is not in the registry",
            r#""matched" {"@key":"A","k":"A","t":"1970-01-01T00:00:01Z","total":{"amount":-1.5}}"#,
            r#""pending" {"@key":"A","k":"C","t":3}"#,
            r#""pending" {"@key":"A","k":"D","t":4}"#,
        ]
    );
    shell
        .join(&format!("{left} right.csv --disorder 0"))
        .exits(0)
        .says(&["if it is Avro, pass --schema-registry"]);
    shell
        .join(&format!("{join} --schema-registry http://{registry}"))
        .fails_with(&["it refuses the credentials (401"]);
}
