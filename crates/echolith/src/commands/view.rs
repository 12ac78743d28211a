//! `echolith view`.

use anyhow::Result;
use echolith_engine::Job;
use echolith_engine::front_end::{bad_input, host_name};
use echolith_view::{Address, Server};
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A job's folder, its output folder or its file; or one SEG-Y, SU, .npy, RSF or compressed file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// The port to listen on; 0 is any [default: 8765, or the next that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on; 0.0.0.0 lets other machines connect, unencrypted
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: IpAddr,
}

fn is_job_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// The paths from `folder` to where its jobs write. Not every TOML file is a job.
fn job_outputs(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let output = |path: PathBuf| {
        let name = Path::new(path.file_name()?);
        Some(Job::from_keys(Job::read(&path, &[]).ok()?, name).ok()?.output_dir().to_owned())
    };
    paths.filter(|path| is_job_file(path) && path.is_file()).filter_map(output).collect()
}

pub fn run(Arguments { path, port, bind }: Arguments) -> Result<()> {
    let path =
        if is_job_file(&path) { Job::load(&path, &[])?.output_dir().to_owned() } else { path };
    let host_name = host_name();
    let address = Address { interface: bind, port, host_name: host_name.clone() };
    let server = Server::start(&path, &job_outputs(&path), address).map_err(bad_input)?;
    writeln!(std::io::stdout(), "{}", server.url)?;
    let advice = match (bind.is_loopback(), server.port) {
        (true, port) => format!(
            "from another machine, first run `ssh -N -L {port}:localhost:{port} {host_name}`"
        ),
        (false, _) => "the connection is not encrypted".into(),
    };
    // Whoever took the address may have closed both streams since.
    let _ = writeln!(std::io::stderr(), "Open that in a browser; {advice}. Ctrl-C ends this.");
    if !path.exists() {
        let name = path.display();
        let _ = writeln!(std::io::stderr(), "{name} does not exist yet; the page waits for it.");
    }
    server.wait()
}
