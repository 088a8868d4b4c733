//! The example `httpd`, under `curl`.

use std::fs;

use qemu_tests::*;

use super::noise;

#[test]
fn files_ranges_and_index_pages_are_served_and_no_path_leaves_the_root() -> Result<()> {
    let (dir, out) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let large = noise(&mut fastrand::Rng::with_seed(6), scale(3 << 20, 100 << 20));
    let files: [(&str, &[u8]); 5] = [
        ("secret.txt", b"outside the root"),
        ("www/index.html", b"home"),
        ("www/digits.TXT", b"0123456789"),
        ("www/docs/a & 機#.css", b"styled"),
        ("www/large", &large),
    ];
    fs::create_dir_all(dir.path().join("www/docs"))?;
    files.iter().try_for_each(|(path, bytes)| fs::write(dir.path().join(path), bytes))?;
    let machine = machine().memory(Memory::mib(64)).disk(dir.path()).forward(Forward::tcp(80));
    let mut guest = machine.args(["www"]).boot(&example("httpd")?)?;
    guest.wait_for("listening")?;
    let address = guest.address(80)?;
    let curl = |path: &str, args: &[&str]| {
        let mut curl = tool("curl", "curl")?;
        output_of(
            curl.args(["-sS", "--noproxy", "*", "-m", "120", "--path-as-is"])
                .args(args)
                .arg(format!("http://{address}{path}")),
        )
    };

    let cases: &[(&str, &[&str], &[&str])] = &[
        ("/", &[], &["200 OK", "text/html", "\r\n\r\nhome"]),
        ("/digits.txt?query", &[], &["text/plain", "\r\n\r\n0123456789"]),
        ("/digits.txt", &["-I"], &["Content-Length: 10"]),
        ("/digits.txt", &["-r", "2-4"], &["206 ", "bytes 2-4/10", "Length: 3\r\n", "\r\n234"]),
        ("/digits.txt", &["-r", "-3"], &["bytes 7-9/10", "\r\n789"]),
        ("/digits.txt", &["-r", "8-99"], &["bytes 8-9/10", "\r\n89"]),
        ("/digits.txt", &["-r", "10-"], &["416 ", "bytes */10"]),
        ("/digits.txt", &["-r", "0-1,4-5"], &["200 OK", "0123456789"]),
        ("/docs", &["-L"], &["301 ", r#"<a href="a%20%26%20%E6%A9%9F%23.css">a &amp; 機#.css</a>"#]),
        ("/docs/a%20%26%20%E6%A9%9F%23.css", &[], &["text/css", "styled"]),
        ("/", &["-X", "DELETE"], &["405 "]),
        ("/missing", &[], &["404 "]),
        ("/../secret.txt", &[], &["400 "]),
        ("/docs/%2e%2e/%2E%2E%2fsecret.txt", &[], &["400 "]),
        ("/..%5csecret.txt", &[], &["404 "]),
        ("//secret.txt", &[], &["404 "]),
        ("/%ff", &[], &["400 "]),
    ];
    for (path, args, expected) in cases {
        let response = curl(path, &[&["-i"], *args].concat())?;
        assert!(expected.iter().all(|text| response.contains(text)), "{path} {args:?} gave\n{response}");
    }
    let copy = out.path().join("large");
    curl("/large", &["-o", copy.to_str().unwrap()])?;
    assert!(fs::read(copy)? == large);
    Ok(())
}
