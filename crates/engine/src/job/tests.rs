use super::*;

const SAMPLE: &str = include_str!("../../tests/samples/job-v1.toml");
const SHORT: &str =
    "[velocity]\nfile = 'v.sgy'\n[shots]\nfiles = ['s.sgy']\n[wavelet]\nricker_hz = 15\n";

fn parse(text: &str, overrides: &[&str]) -> Result<Job> {
    let overrides: Vec<String> = overrides.iter().map(|&text| text.into()).collect();
    Job::from_table(Job::parse(text, &overrides)?, Path::new("line 7/job.toml"))
}

#[test]
fn the_stored_version_1_job_still_reads() {
    let job = parse(SAMPLE, &[]).unwrap();
    assert_eq!(job.velocity.file, Path::new("line 7/vp.bin"));
    assert_eq!(job.velocity.shape, Some(vec![767, 251]));
    assert_eq!(job.output.dir, Path::new("line 7/result"));
    assert_eq!((job.propagation.max_hz, job.propagation.aperture_m), (Some(40.0), Some(2000.0)));
    assert!(job.migrate.raw && job.propagation.free_surface == Some(true));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let [saved, clean] = [&saved, SAMPLE].map(|text| format!("{:?}", parse(text, &[]).unwrap()));
    assert_eq!(saved, clean);
}

#[test]
fn set_takes_a_toml_value_or_else_a_string() {
    let overrides = ["output.spacing=[5, 2.5]", "output.dir=2024", "shots.files=/a b/x=1.sgy"];
    let job = parse(SHORT, &overrides).unwrap();
    assert_eq!(job.output.spacing, Some(vec![5.0, 2.5]));
    assert_eq!(job.output.dir, Path::new("line 7/2024"));
    assert_eq!(job.shots.unwrap().files, ["/a b/x=1.sgy"]);
}

#[test]
fn mistakes_are_named_with_their_fix() {
    for (assignment, expected) in [
        ("wavelet.riker_hz=3", "did you mean wavelet.ricker_hz?"),
        ("propogation.max_hz=3", "did you mean propagation?"),
        ("migrate.aperture_m=3", "did you mean propagation.aperture_m?"),
        ("shots.bytes.sourcex=3", "did you mean shots.bytes.source_x?"),
        ("wavelet.ricker_hz=fast", "wavelet.ricker_hz: invalid type"),
        ("wavelet.ricker_hz=-1", "wavelet.ricker_hz is -1"),
        ("propagation.max_hz=nan", "propagation.max_hz is NaN"),
        ("migrate.storage=dsk", "migrate.storage: unknown value `dsk`"),
        ("raw", "section.key=value"),
        ("velocity.file.name=3", "file is not a section"),
    ] {
        let message = format!("{:#}", parse(SHORT, &[assignment]).unwrap_err());
        assert!(message.contains(expected), "{assignment}: {message}");
    }
    let later = parse(&format!("version = 2\nnew_key = 1\n{SHORT}"), &[]).unwrap_err();
    assert!(later.to_string().contains("reads version 1"));
    assert!(parse("", &[]).unwrap_err().to_string().contains("needs a [shots] section"));
}
