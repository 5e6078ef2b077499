//! `j job stat`.

use std::fs;

use crate::server::Server;

fn with_results() -> Server {
    let server = Server::with(&["m"]);
    server.ok("job matrix add c 'results {R}' out R=a,b");
    server.ok("job add c say out");
    server.ok("job wait");
    server
}

#[test]
fn columns_sort_by_name_and_hold_what_they_say() {
    let server = with_results();
    assert_eq!(
        server.ok("job stat --id 0 --csv --vars --status --jid --results --matrix"),
        r#"jid,matrix,results,status,variables
1,0,host/a.,Done,"{""R"":""a""}"
2,0,host/b.,Done,"{""R"":""b""}"
"#
    );
    let text = server.ok("job stat --after 2 --text --no_headers --jid --machine");
    assert_eq!(text, "2\tm\n3\tm\n");
    assert_eq!(server.ok("job stat --after 9 --text --jid"), "");
    assert_eq!(server.stat("--after 0 --only_done --jid").len(), 2);
    server.fails("job stat --after 0 --csv", "column");
    server.fails("job stat --jid --csv", "--id");

    let row = &server.stat("--id 1 --starttime --endtime --duration")[0];
    assert!(row["start"] <= row["end"] && row["end"].ends_with('Z'));
    assert!(row["duration"].parse::<u32>().is_ok());

    fs::create_dir(server.path("moved")).unwrap();
    fs::rename(server.path("out/b.out"), server.path("moved/b.out")).unwrap();
    let paths = server.column("results_path out --alt_paths moved");
    assert!(paths[0].ends_with("/out/a.out"));
    assert_eq!(paths[1..], ["moved/b.out", ""]);
}

#[test]
fn any_column_can_be_piped_through_a_program() {
    let server = with_results();
    server.script("wrap", "echo \"<$(cat)>\"");
    let row = &server.stat("--id 1 --vars --vars_map ./wrap --duration --duration_map ./wrap")[0];
    assert_eq!(row["variables"], r#"<{"R":"a"}>"#);
    assert!(row["duration"].starts_with('<'));
}

#[test]
fn a_mapper_sees_every_column_and_replaces_the_row() {
    let server = with_results();
    server.script("keep", "tee seen");
    let rows = server.stat("--id 1 --jid --mapper ./keep");
    assert_eq!(rows[0].keys().collect::<Vec<_>>(), ["jid"]);
    let seen: crate::server::Row = serde_json::from_str(&server.read("seen")).unwrap();
    assert_eq!(seen.len(), 15);
    server.fails("job stat --id 1 --csv --jid --mapper true", "job 1");
}

#[test]
fn rows_with_different_keys_line_up_and_formulas_stay_text() {
    let server = with_results();
    server.script(
        "map",
        r#"case $(cat) in
        *'"jid":"1"'*) echo '{"time": -1.5, "Zed": "=1+1"}' ;;
        *'"jid":"2"'*) echo '{"@new": "-7", "time": "a,b"}' ;;
        *) echo '{}' ;;
        esac"#,
    );
    assert_eq!(
        server.ok("job stat --after 0 --csv --jid --cmd --mapper ./map"),
        "'@new,Zed,time\n,'=1+1,-1.5\n-7,,\"a,b\"\n,,\n"
    );
}
