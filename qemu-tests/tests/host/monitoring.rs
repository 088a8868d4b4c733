//! Reports of long pins, traces, profiles, and the diagnostics over HTTP, as their real readers see them.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use qemu_tests::*;
use serde_json::Value;

use crate::command::probe;
use crate::net::curl;

/// Would end a string, a line, a frame or an element, if it were not kept as text.
const HOSTILE: &str = "a\"b\\c\n<script>document.title='owned'</script>]]>&; größe 機 7";
const SOURCE: &str = "qemu-tests/guest/examples/probe/watched.rs";

/// Where `text` first stands in the probe's source, as `FILE:LINE`.
fn place_of(text: &str) -> String {
    let source = include_str!("../../guest/examples/probe/watched.rs");
    format!("{SOURCE}:{}", 1 + source.lines().position(|line| line.contains(text)).unwrap())
}

#[test]
fn a_long_pin_is_reported_once_for_each_site_with_the_stack_that_was_asked_for() -> Result<()> {
    let run =
        |setting: &[&str]| machine().args(["pins"]).args(setting.to_vec()).boot(&example("probe")?)?.expect_exit(0);
    let reports = |output: &str| {
        output.lines().filter(|line| line.contains("pinned for over 20 ms")).map(String::from).collect::<Vec<_>>()
    };
    let (short, full) = (run(&[])?, run(&["hata.pinned=FULL"])?);
    for output in [&short, &full] {
        let [first, second] = &reports(output)[..] else { panic!("{output}") };
        assert!(first.starts_with("thread 'main' (") && first.contains(&place_of("_pinned) =")), "{output}");
        assert!(second.contains(&place_of("_outer =")) && output.ends_with("3 long pins\n"), "{output}");
        assert!(!output.contains("long_pin::"), "{output}");
    }
    assert!(short.contains("\n    ...\n") && !short.contains("run_threads"), "{short}");
    assert!(full.contains("pin_too_long") && full.contains("run_threads"), "{full}");
    assert_eq!(run(&["hata.pinned=off"])?, "3 long pins\n");
    Ok(())
}

fn events_in(path: &Path) -> Result<Vec<Value>> {
    let mut trace: Value = serde_json::from_slice(&fs::read(path)?)?;
    Ok(serde_json::from_value(trace["traceEvents"].take())?)
}

fn check_trace(events: &[Value]) {
    let all = |name: &str| events.iter().filter(|event| event["name"] == name).collect::<Vec<_>>();
    let tracks: Vec<_> = all("thread_name").iter().map(|event| event["args"]["name"].clone()).collect();
    assert_eq!(tracks, ["carrier 0", "carrier 1"]);
    let time = |event: &Value, key| event[key].as_f64().unwrap();
    for track in [1, 2] {
        let slices: Vec<_> = events.iter().filter(|event| event["ph"] == "X" && event["tid"] == track).collect();
        assert!(!slices.is_empty());
        for pair in slices.windows(2) {
            assert!(time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts"), "{pair:?} overlap");
        }
    }
    let worker = all(HOSTILE);
    let count = |key| worker.iter().filter(|slice| slice["args"][key] == true).count();
    assert_eq!((count("starts"), count("ends")), (1, 1));
    assert!(worker.iter().all(|slice| slice["args"]["spawned"] == place_of("let worker")));
    assert!(worker.iter().map(|slice| time(slice, "dur")).sum::<f64>() > 200_000.0, "{worker:?}");

    let sleeper = all(&place_of("let sleeper")).into_iter().find(|slice| slice["args"]["parks"] == "park").unwrap();
    for name in ["freeze", "thaw"] {
        assert!(all(name).iter().any(|mark| mark["args"]["thread"] == sleeper["args"]["thread"]), "no {name}");
    }
    assert!(all("pinned").iter().any(|mark| mark["args"]["site"] == place_of("_pinned) =")));
    assert!(all("spawn refused")[0]["args"]["why"].as_str().unwrap().starts_with("no such core"));
    assert!(!all("steal").is_empty() && !all("interrupt").is_empty());
}

fn check_flame_graph(svg: &str) -> Result<()> {
    let document = roxmltree::Document::parse_with_options(
        svg,
        roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
    )?;
    let texts = |tag| document.descendants().filter(move |node| node.has_tag_name(tag)).filter_map(|node| node.text());
    assert!(texts("script").all(|script| !script.contains("owned")));
    let samples = |name: &str| -> usize {
        let counts = texts("title").filter_map(|title| title.strip_prefix(name)?.strip_prefix(" (")?.split(' ').next());
        counts.map(|count| count.replace(',', "").parse::<usize>().unwrap()).sum()
    };
    let thread = format!("thread '{}'", HOSTILE.replace('\n', "\\n").replace(';', "\u{ff1b}"));
    let [long, short] = ["long_job", "short_job"].map(|job| samples(&format!("probe::watched::{job}")));
    assert!(
        long > short && short > 0 && samples(&thread) >= long + short,
        "{long} and {short} of {}",
        samples(&thread)
    );
    Ok(())
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "QEMU has ivshmem only on Linux")]
fn a_trace_shows_every_kind_of_event_and_a_profile_where_the_time_went() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (trace, profile) = (folder.path().join("a trace, 1.json"), folder.path().join("flame.svg"));
    let flags = [
        "--smp",
        "2",
        "--network",
        "isolated",
        "--trace",
        trace.to_str().unwrap(),
        "--profile",
        profile.to_str().unwrap(),
    ];
    let (status, out, err) = probe(&flags, &["work", HOSTILE])?;
    assert!(
        status == 0 && err.contains("Traced") && err.contains("Profiled") && !err.contains("Dropped"),
        "{out}{err}"
    );
    check_trace(&events_in(&trace)?);
    check_flame_graph(&fs::read_to_string(profile)?)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "QEMU has ivshmem only on Linux")]
fn a_trace_keeps_the_latest_records_through_a_crash_and_says_what_it_dropped() -> Result<()> {
    let trace = tempfile::NamedTempFile::new()?;
    let flags = ["--smp", "1", "--trace-records", "1024", "--trace", trace.path().to_str().unwrap()];
    let (status, _, err) = probe(&flags, &["switch-and-crash"])?;
    let events = events_in(trace.path())?;
    let dropped = &events.iter().find(|event| event["name"] == "(dropped)").unwrap()["args"]["records"];
    assert!(dropped.as_u64() >= Some(8000), "{dropped}");
    assert!(status == 70 && err.contains("1023 records") && err.contains(&format!("Dropped {dropped} ")), "{err}");
    let last = events.iter().rfind(|event| event["ph"] == "X").unwrap();
    assert!(last["name"] == "last words" && last["args"]["unfinished"] == true, "{last}");
    Ok(())
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "QEMU has ivshmem only on Linux")]
fn a_recording_that_cannot_be_written_is_refused_before_the_run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (missing, file) = (folder.path().join("no/folder.json"), folder.path().join("both"));
    let [folder, missing, file] = [folder.path(), &missing, &file].map(|path| path.to_str().unwrap());
    let cases: [(&[&str], _); 3] = [
        (&["--trace", missing], "cannot write"),
        (&["--profile", folder], "cannot write"),
        (&["--trace", file, "--profile", file], "the same file"),
    ];
    for (flags, message) in cases {
        let (status, _, err) = probe(flags, &["exit", "0"])?;
        assert!(status == 1 && err.contains(message) && !err.contains("Booting"), "{err}");
    }
    Ok(())
}

/// Boots a guest that serves the diagnostics, and returns it with their URL.
fn served() -> Result<(Guest, String)> {
    let mut guest = machine().forward(Forward::tcp(80)).args(["serve", HOSTILE]).boot(&example("probe")?)?;
    guest.wait_for("listening")?;
    let url = format!("http://{}", guest.address(80)?);
    Ok((guest, url))
}

#[test]
fn the_diagnostics_over_http_only_read() -> Result<()> {
    let (_guest, url) = served()?;
    let get = |path| curl(&[&format!("{url}{path}")]);
    let dump: Value = serde_json::from_str(&get("/threads?format=JSON")?)?;
    let containers = dump["threadDump"]["threadContainers"].as_array().unwrap();
    let threads = containers.iter().flat_map(|container| container["threads"].as_array().unwrap());
    let names: BTreeSet<_> = threads.filter_map(|thread| thread["name"].as_str()).collect();
    assert!(names.contains(HOSTILE) && names.contains("main"), "{names:?}");
    assert!(get("/threads")?.contains("größe 機"));
    let metrics = get("/metrics")?;
    assert!(metrics.contains("\nhata_parallelism 2\n") && metrics.contains("\nhata_mounts_total{carrier=\"1\"} "));

    let status = |method, path| curl(&["-X", method, "-o", "/dev/null", "-w", "%{http_code}", &format!("{url}{path}")]);
    for (method, path, code) in
        [("POST", "/metrics", "405"), ("GET", "/threads?format=xml", "400"), ("GET", "/x", "404")]
    {
        assert_eq!(status(method, path)?, code, "{method} {path}");
    }
    Ok(())
}

#[test]
fn promtool_accepts_the_metrics() -> Result<()> {
    let Some(mut promtool) = optional_tool("promtool", "promtool")? else { return Ok(()) };
    let (_guest, url) = served()?;
    let mut metrics = tempfile::NamedTempFile::new()?;
    metrics.write_all(curl(&["--fail", &format!("{url}/metrics")])?.as_bytes())?;
    assert!(metrics.as_file().metadata()?.len() > 1000);
    output_of(promtool.args(["check", "metrics"]).stdin(metrics.reopen()?)).map(drop)
}

#[test]
fn chromium_draws_the_live_page_and_keeps_names_as_text() -> Result<()> {
    let Some(chromium) = optional_tool("chromium", "chromium")? else { return Ok(()) };
    let ((_guest, url), profile) = (served()?, tempfile::tempdir()?);
    let mut browser = tool("timeout", "coreutils")?;
    browser.arg("120").arg(chromium.get_program()).stdin(Stdio::null());
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--no-proxy-server",
    ]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    let page = output_of(browser.args(["--virtual-time-budget=3000", "--dump-dom", &url]))?;
    let (drawn, _script) = page.split_once("\"use strict\"").unwrap();
    assert!(drawn.contains("<title>Hata</title>") && drawn.contains(", parallelism 2<"), "{drawn}");
    assert!(drawn.contains("&lt;script&gt;document.title=") && drawn.contains("größe 機"), "{drawn}");
    // Four states, and four columns for each carrier.
    assert!(
        drawn.matches("<polyline").count() == 12 && !drawn.contains("NaN") && !drawn.contains("undefined"),
        "{drawn}"
    );
    assert!(drawn.contains("<td>socket</td>"), "{drawn}");
    Ok(())
}
