//! What an output folder holds. A request can name only an entry of this list, never a path.

use crate::published::{self, Map, Rank, State, Status};
use anyhow::{Context, Result, ensure};
use echolith_archive::Archive;
use echolith_formats::FileKind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// This many of a folder's files are listed, the first by name.
const MOST_FILES: usize = 300;
const MOST_JSON_BYTES: u64 = 16 << 20;
/// A job writes less often as it ages, and a network file system may show a file a minute late.
const MOST_SILENCE_S: [f64; 2] = [10.0, 90.0];
/// Listed first, in this order.
const MAIN_OUTPUTS: [&str; 4] = ["image.sgy", "velocity.sgy", "shots.sgy", GATHERS];
const GATHERS: &str = "gathers.sgy";
const ANGLE_GATHERS: &str = "angle-gathers.sgy";
const TOMOGRAPHY_GATHERS: &str = "tomo-gathers.sgy";
const SHOT_IMAGES: &str = "shot-images";
const REPORT: &str = "report.json";
/// Each published volume, what the page calls it, and the output that takes its place.
const PUBLISHED: [(&str, &str, Option<&str>); 4] = [
    (published::IMAGE, "Image so far", Some("image.sgy")),
    (published::CURRENT_MODEL, "Current model", Some("velocity.sgy")),
    (published::GATHERS, "Gathers so far", Some(GATHERS)),
    (published::VELOCITY, "Input velocity", None),
];

pub struct Folder {
    /// What the user named: the output folder, one that holds it or its job, or one file.
    root: PathBuf,
    output: PathBuf,
}

#[derive(Serialize)]
pub struct Entry {
    /// Its path from the root.
    pub id: String,
    title: String,
    /// Changes whenever the file does.
    pub revision: String,
    modified_unix_ms: i64,
    /// The id of the gathers that were made with it.
    gathers: Option<String>,
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Serialize)]
pub struct Overview {
    name: String,
    exists: bool,
    files: Vec<Entry>,
    /// The id of the finished output that replaces each preview.
    successors: BTreeMap<String, String>,
    status: Option<Status>,
    /// Since a running job last wrote its status, if that is too long for a living one.
    silent_s: Option<f64>,
    /// Why there is no status, though there is a file of it.
    trouble: Option<String>,
}

/// A link could lead out of the folder, so none is followed.
fn plain_file(path: &Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(Metadata::is_file)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let is_usable = plain_file(path).is_some_and(|file| file.len() <= MOST_JSON_BYTES);
    ensure!(is_usable, "it is missing, or too large");
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn read_status(path: &Path) -> Result<Status> {
    let json: serde_json::Value = read_json(path)?;
    let version = &json["version"];
    ensure!(
        *version == published::VERSION,
        "its format version, {version}, needs a newer echolith"
    );
    Ok(serde_json::from_value(json)?)
}

impl Folder {
    pub fn new(root: &Path, output: &Path) -> Self {
        Self { root: root.into(), output: output.into() }
    }

    fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().display().to_string()
    }

    fn id(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    fn entry(&self, path: PathBuf) -> Option<Entry> {
        let file = plain_file(&path)?;
        let id = if path == self.root { self.name() } else { self.id(&path) };
        let revision = format!("{}.{}-{}", file.mtime(), file.mtime_nsec(), file.len());
        let modified_unix_ms = published::modified_unix_ms(&file);
        Some(Entry { title: id.clone(), id, revision, modified_unix_ms, gathers: None, path })
    }

    fn volumes_in(&self, folder: &Path) -> Vec<Entry> {
        let names = folder.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        let mut names: Vec<_> =
            names.filter(|name| !name.as_encoded_bytes().starts_with(b".")).collect();
        names.sort();
        names.sort_by_key(|name| {
            MAIN_OUTPUTS.iter().position(|main| name == main).unwrap_or(usize::MAX)
        });
        let is_volume = |Entry { path, .. }: &Entry| match FileKind::from_name(path) {
            // Its header names a file of values that may lie anywhere.
            Some(FileKind::Rsf) => false,
            Some(_) => true,
            None => Archive::is_at(path),
        };
        let entries = names.iter().filter_map(|name| self.entry(folder.join(name)));
        entries.filter(is_volume).take(MOST_FILES).collect()
    }

    fn subfolder(&self, name: &str) -> Option<PathBuf> {
        Some(self.output.join(name))
            .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir()))
    }

    fn published(&self, name: &str) -> Option<PathBuf> {
        Some(self.subfolder(published::FOLDER)?.join(name))
    }

    pub fn lone_file(&self) -> Option<Entry> {
        self.entry(self.root.clone())
    }

    fn published_volume(&self, name: &str) -> Option<Entry> {
        self.entry(self.published(name)?)
    }

    fn is_published(&self, file: &Entry) -> bool {
        file.path.starts_with(self.output.join(published::FOLDER))
    }

    /// Whether the job that `status` tells of wrote `file`, in this run or one that it resumes.
    fn is_of_job(&self, file: &Entry, status: Option<&Status>) -> bool {
        let is_newer = |status: &Status| file.modified_unix_ms >= status.job_since_unix_ms();
        self.is_published(file)
            || (file.path.starts_with(&self.output) && status.is_some_and(is_newer))
    }

    fn latest_status(&self) -> Option<Status> {
        read_status(&self.published(published::STATUS)?).ok()
    }

    /// The velocity that `file` was made with, if it is still there.
    pub fn velocity_of(&self, file: &Entry) -> Option<Entry> {
        let velocity = self.published_volume(published::VELOCITY)?;
        self.is_of_job(file, self.latest_status().as_ref()).then_some(velocity)
    }

    /// The preview of the gathers, and the finished ones.
    fn gathers(&self) -> Vec<Entry> {
        let preview = self.published_volume(published::GATHERS);
        let finished = [GATHERS, ANGLE_GATHERS, TOMOGRAPHY_GATHERS];
        let finished = finished.iter().filter_map(|name| self.entry(self.output.join(name)));
        preview.into_iter().chain(finished).collect()
    }

    fn goes_with(&self, gathers: &Entry, file: &Entry, status: Option<&Status>) -> bool {
        let is_same_job = self.is_of_job(gathers, status) == self.is_of_job(file, status);
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let is_of_its_kind = match gathers.path.ends_with(TOMOGRAPHY_GATHERS) {
            true => ["tomo-image.sgy", "velocity.sgy", published::CURRENT_MODEL].contains(&&*name),
            false => !name.starts_with("tomo-") && !name.ends_with(GATHERS),
        };
        is_same_job && is_of_its_kind && file.path.starts_with(&self.output)
    }

    /// The gathers that were made with `file`.
    pub fn gathers_of(&self, file: &Entry) -> Option<Entry> {
        let status = self.latest_status();
        self.gathers().into_iter().find(|gathers| self.goes_with(gathers, file, status.as_ref()))
    }

    /// The most interesting first.
    fn files(&self) -> impl Iterator<Item = Entry> {
        let published = |are_previews: bool| {
            let kind = PUBLISHED.iter().filter(move |it| it.2.is_some() == are_previews);
            kind.filter_map(|&(name, title, _)| {
                Some(Entry { title: title.into(), ..self.published_volume(name)? })
            })
        };
        let mut files: Vec<_> = published(true).chain(self.lone_file()).collect();
        files.extend(self.volumes_in(&self.output));
        files.extend(published(false));
        // These may be many, so they are listed only if the search gets that far.
        let inputs = (self.root != self.output).then(|| self.root.clone());
        let others = inputs.into_iter().chain(self.subfolder(SHOT_IMAGES));
        files.into_iter().chain(others.flat_map(|folder| self.volumes_in(&folder)))
    }

    /// Says in the title how much of the job's work the file holds.
    fn qualify(&self, file: &mut Entry, status: &Status) {
        let is_at = |name: &str| file.path == self.output.join(name);
        let is_output = PUBLISHED.iter().any(|published| published.2.is_some_and(is_at))
            || file.path.starts_with(self.output.join(SHOT_IMAGES));
        let is_preview = self.is_published(file) && !file.path.ends_with(published::VELOCITY);
        if is_output && !self.is_of_job(file, Some(status)) {
            file.title += ", of an earlier run";
        } else if is_preview && status.shots.previewed > 0 {
            file.title += &format!(": {} of {} shots", status.shots.previewed, status.shots.total);
        }
    }

    pub fn find(&self, id: &str) -> Result<Entry> {
        self.files().find(|entry| entry.id == id).context("the folder has no such file")
    }

    pub fn map(&self) -> Result<Map> {
        read_json(&self.published(published::MAP).unwrap_or_default()).context("there is no map")
    }

    pub fn overview(&self) -> Overview {
        let file =
            self.published(published::STATUS).and_then(|path| Some((plain_file(&path)?, path)));
        let silence = file.as_ref().and_then(|(file, _)| file.modified().ok()?.elapsed().ok());
        let status = file.map(|(_, path)| self.status(&path)).transpose();
        let trouble =
            status.as_ref().err().map(|error| format!("The job's status is unreadable: {error:#}"));
        let status = status.unwrap_or_default();
        let running = status.as_ref().filter(|status| status.state == State::Running);
        let allowed_s = running
            .map(|status| (status.elapsed_s / 10.0).clamp(MOST_SILENCE_S[0], MOST_SILENCE_S[1]));
        let silent_s = silence.map(|silence| silence.as_secs_f64());
        let silent_s =
            silent_s.filter(|&silent_s| allowed_s.is_some_and(|most_s| silent_s > most_s));
        let (mut files, gathers): (Vec<_>, _) = (self.files().collect(), self.gathers());
        for file in &mut files {
            let own = gathers.iter().find(|it| self.goes_with(it, file, status.as_ref()));
            file.gathers = own.map(|gathers| gathers.id.clone());
            status.iter().for_each(|status| self.qualify(file, status));
        }
        let successors = PUBLISHED.iter().filter_map(|&(name, _, successor)| {
            let preview = self.output.join(published::FOLDER).join(name);
            Some((self.id(&preview), self.id(&self.output.join(successor?))))
        });
        let (name, exists, successors) = (self.name(), self.root.exists(), successors.collect());
        Overview { name, exists, files, successors, status, silent_s, trouble }
    }

    fn status(&self, path: &Path) -> Result<Status> {
        #[derive(Deserialize)]
        struct Report {
            ranks: Vec<Rank>,
        }
        let mut status = read_status(path)?;
        // The ranks' last figures come in only after the status is closed.
        let report = self.output.join(REPORT);
        let is_fresh =
            plain_file(&report).is_some_and(|it| it.mtime() >= status.started_unix_s as i64);
        if status.state == State::Done && is_fresh {
            status.ranks = read_json(&report).map_or(status.ranks, |Report { ranks }| ranks);
        }
        Ok(status)
    }
}
