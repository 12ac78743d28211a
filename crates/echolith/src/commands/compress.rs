//! `echolith compress` and `echolith decompress`.

use crate::flags::Force;
use anyhow::{Context, Result, anyhow};
use echolith_archive::{Archive, Error, Original};
use echolith_codec::{Compression, ErrorBound};
use echolith_engine::front_end::{self, bad_input};
use echolith_formats::{FileKind, PendingFile, SampleFormat};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

const PROGRESS_STEPS: u64 = 1000;
const WAY_OUT: &str = "give the output another name";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("contract").required(true))]
pub struct CompressArguments {
    /// A SEG-Y, SU or .npy file
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The compressed file to write
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The least signal-to-noise ratio over the whole file, in decibels; 40 is an error of 1%
    #[arg(long, value_name = "DB", group = "contract", allow_negative_numbers = true)]
    snr: Option<f64>,
    /// The most by which any sample may change; 0 keeps the file exactly
    #[arg(long, value_name = "E", group = "contract", allow_hyphen_values = true)]
    max_error: Option<f64>,
    /// Faster each way, for a larger file
    #[arg(long)]
    fast: bool,
    /// What a SEG-Y file's four-byte floats really are, if its header is in doubt
    #[arg(long, value_enum)]
    sample_format: Option<Floats>,
    #[command(flatten)]
    force: Force,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Floats {
    Ibm,
    Ieee,
}

#[derive(clap::Args)]
pub struct DecompressArguments {
    /// A file made by `echolith compress`
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, in the format that it came from
    #[arg(value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    force: Force,
}

pub fn compress(arguments: CompressArguments) -> Result<()> {
    let CompressArguments { input, output, snr, max_error, fast, sample_format, force } = arguments;
    let contract = snr.map(ErrorBound::SnrDb).or(max_error.map(ErrorBound::MaxError));
    let mut contract = contract.context("no contract")?.validate().map_err(bad_input)?;
    let format = sample_format.map(|floats| match floats {
        Floats::Ibm => SampleFormat::Ibm,
        Floats::Ieee => SampleFormat::F32,
    });
    let original = Original::open(&input, format).map_err(bad_input)?;
    if format.is_none() && original.has_doubtful_format().map_err(bad_input)? {
        eprintln!(
            "warning: samples are labelled IBM but look like IEEE floats, so they are kept \
             exactly; give --sample-format ieee or --sample-format ibm to compress them further"
        );
        contract = ErrorBound::MaxError(0.0);
    }
    check_replaceable((&input, &output), force, || {
        (!Archive::is_at(&output)).then(|| "holds uncompressed data".into())
    })?;
    let method = if fast { Compression::Fast } else { Compression::Small };
    let summary = write_whole(&output, |file, progress| {
        echolith_archive::compress(&original, contract, method, file, progress)
    })?;
    if summary.non_finite_samples > 0 {
        eprintln!(
            "warning: {} samples are NaN or infinite, and are kept as they are",
            summary.non_finite_samples
        );
    }
    let (before, after) = (original.length(), summary.compressed_bytes);
    let ratio = before as f64 / after as f64;
    let (name, before, after) = (output.display(), HumanBytes(before), HumanBytes(after));
    Ok(writeln!(std::io::stdout(), "{name}: {after} from {before}, a ratio of {ratio:.1}")?)
}

pub fn decompress(DecompressArguments { input, output, force }: DecompressArguments) -> Result<()> {
    let opened =
        File::open(&input).with_context(|| format!("{}: cannot be opened", input.display()));
    let compressed = opened.map_err(bad_input)?;
    check_replaceable((&input, &output), force, || match Archive::is_at(&output) {
        true => Some("is a compressed file".into()),
        false => {
            (is_restored_from(&input, &output) != Some(true)).then(|| "holds other data".into())
        }
    })?;
    let length = write_whole(&output, |file, progress| {
        echolith_archive::decompress(compressed, file, progress).map_err(|error| match error {
            Error::Input(error) => Error::Input(error.context(input.display().to_string())),
            other => other,
        })
    })?;
    let original = Archive::is_at(&input).then(|| Archive::open(&input).ok()).flatten();
    if let (Some(kind), Some(named)) = (original.map(|it| it.kind()), FileKind::from_name(&output))
        && kind != named
    {
        eprintln!("warning: {} is {kind}, as its original was, and not {named}", output.display());
    }
    Ok(writeln!(std::io::stdout(), "{}: {}", output.display(), HumanBytes(length))?)
}

/// Gives `work` a file that becomes `output` only if all goes well, and a progress bar.
fn write_whole<T>(
    output: &Path,
    work: impl FnOnce(&File, &dyn Fn(f64)) -> Result<T, Error>,
) -> Result<T> {
    let pending = PendingFile::create(output).map_err(bad_input)?;
    remove_if_interrupted(pending.path().to_owned())?;
    let bar = ProgressBar::new(PROGRESS_STEPS)
        .with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?);
    let outcome =
        work(pending.file(), &|done| bar.set_position((done * PROGRESS_STEPS as f64) as u64));
    bar.finish_and_clear();
    match outcome {
        Ok(value) => pending.commit().map(|()| value),
        Err(Error::Input(error)) => Err(bad_input(error)),
        Err(Error::Output(error)) => Err(anyhow!("cannot write {}: {error}", output.display())),
    }
}

/// The file is hidden, and may be very large.
fn remove_if_interrupted(unfinished: PathBuf) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            let _ = std::fs::remove_file(&unfinished);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}

/// Nothing makes a command replace its own input.
fn check_replaceable(
    (input, output): (&Path, &Path),
    force: Force,
    objection: impl FnOnce() -> Option<String>,
) -> Result<()> {
    if front_end::is_same_file(input, output) {
        return Err(bad_input(anyhow!("{} is the input; {WAY_OUT}", output.display())));
    }
    front_end::check_replaceable(output, WAY_OUT, force.force, objection)
}

/// Fails at the first byte that differs from what it reads.
struct Comparison(File);

impl Write for Comparison {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let mut existing = vec![0; bytes.len()];
        self.0.read_exact(&mut existing)?;
        if existing == bytes { Ok(bytes.len()) } else { Err(ErrorKind::InvalidData.into()) }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A restored file bears no mark, so it is known by being just what would be restored.
fn is_restored_from(input: &Path, output: &Path) -> Option<bool> {
    let (compressed, existing) = (File::open(input).ok()?, File::open(output).ok()?);
    // A pipe could not be read again.
    compressed.metadata().ok().filter(|it| it.is_file())?;
    let length = existing.metadata().ok()?.len();
    Some(echolith_archive::decompress(compressed, Comparison(existing), |_| ()).ok()? == length)
}
