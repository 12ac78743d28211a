//! Ratio and one-thread speed of each method on a raw array, as JSON, for bench/codec.py.
//!
//! Usage: measure FILE NX NY NZ SNR_DB, with FILE in little-endian float32.

use echolith_codec::{Compression, ErrorBound, Stream, encode};
use std::error::Error;
use std::time::Instant;

/// The best of three, as for the peers.
fn best_seconds<E>(mut work: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
    (0..3).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        work()?;
        Ok(start.elapsed().as_secs_f64().min(best))
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, x, y, z, snr_db] = &arguments[..] else {
        return Err("usage: measure FILE NX NY NZ SNR_DB".into());
    };
    let shape = [x.parse()?, y.parse()?, z.parse()?];
    let contract = ErrorBound::SnrDb(snr_db.parse()?);
    let raw = std::fs::read(file)?;
    let values: Vec<f32> = raw.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;

    let (mut bytes, mut back) = (Vec::new(), values.clone());
    for (name, method) in [
        ("small", Compression::Small(contract)),
        ("fast", Compression::Fast(contract)),
        ("lossless", Compression::Lossless),
    ] {
        let encode_s = best_seconds(|| {
            bytes.clear();
            encode(&values, shape, method, &mut bytes)
        })?;
        let decode_s = best_seconds(|| Stream::parse(&bytes)?.decode(&mut back))?;
        let energy: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
        let errors = values.iter().zip(&back).map(|(&a, &b)| f64::from(a) - f64::from(b));
        let snr_db = 10.0 * (energy / errors.map(|error| error * error).sum::<f64>()).log10();
        let size = raw.len() as f64;
        println!(
            r#"{{"name": "{name}", "ratio": {:.2}, "encode_mb_s": {:.0}, "decode_mb_s": {:.0}, "snr_db": {}}}"#,
            size / bytes.len() as f64,
            size / 1e6 / encode_s,
            size / 1e6 / decode_s,
            snr_db.min(999.0),
        );
    }
    Ok(())
}
