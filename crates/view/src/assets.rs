//! The page's files, which are part of the binary.

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "page.css",
    "address.js",
    "camera.js",
    "controls.js",
    "drawing.js",
    "fields.js",
    "gather.js",
    "gestures.js",
    "main.js",
    "map.js",
    "marks.js",
    "misfits.js",
    "progress.js",
    "range.js",
    "readout.js",
    "requests.js",
    "scaling.js",
    "section.js",
    "text.js",
    "views.js",
    "volume.js",
];

/// A file's media type and its text.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let name = if name.is_empty() { FILES[0].0 } else { name };
    let kind = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    FILES.iter().find(|file| file.0 == name).map(|file| (kind, file.1))
}
