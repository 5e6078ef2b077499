//! The webhook, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::server::{Server, eventually};

/// Returns its URL, and the text of all that is posted there.
fn webhook() -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let texts = Arc::<Mutex<String>>::default();
    let sink = Arc::clone(&texts);
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head = stream.by_ref().lines().map(Result::unwrap);
            let head = head.take_while(|line| !line.is_empty());
            let length =
                head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut body = vec![0; length.last().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let message: serde_json::Value = serde_json::from_slice(&body).unwrap();
            *sink.lock().unwrap() += message["text"].as_str().unwrap();
            stream
                .get_mut()
                .write_all(b"HTTP/1.0 200 OK\r\n\r\n")
                .unwrap();
        }
    });
    (url, texts)
}

#[test]
fn the_webhook_hears_what_was_asked_for() {
    let (url, texts) = webhook();
    let mut server = Server::new("--notify_machine_broken --summary_interval 0.01");
    server.env.push(("no_proxy", "127.0.0.1".into()));
    let server = server.started(&["m"]);
    server.ok(&format!("var set SLACK_API {url}"));
    server.ok("var set SLACK_USER U123");
    server.ok("job add c 'say quietly' out");
    server.ok(r#"job add c 'say <!channel> "é\n"' out --notify"#);
    server.ok("job add c 'exit 3' out -x 4");

    let has = |words| texts.lock().unwrap().contains(words);
    eventually("the news", || {
        has("m has moved to class c-broken") && has("Summary")
    });
    assert!(has(r#"Job 1 completed on m: say &lt;!channel&gt; "é\n""#) && has("<@U123>"));
    assert!(!has("quietly") && !has("Job 2"));
    assert!(!server.column("vars")[0].contains(&url));
}

#[test]
fn news_names_a_variable_without_its_value() {
    let server = Server::with(&["m"]);
    server.ok("var set TOKEN swordfish");
    server.ok("job matrix add c 'say {TOKEN} {N}' out N=7");
    eventually("the news", || {
        server.read("server.log").contains("completed")
    });
    let log = server.read("server.log");
    assert!(log.contains("completed on m: say {TOKEN} 7"), "{log}");
    assert_eq!(server.log(1), "[swordfish][7]");
}
