//! Builds SEG-Y and SU files field by field, faults included. Other crates' tests share it.

#![allow(dead_code, reason = "each crate's tests use a part")]

use echolith_formats::{ByteOrder, SampleFormat};
use std::collections::BTreeMap;

/// Header fields by byte position: their width and bits.
#[derive(Clone, Debug, Default)]
pub struct Fields(BTreeMap<usize, (usize, i64)>);

impl Fields {
    pub fn set(&mut self, byte: usize, width: usize, value: i64) -> &mut Self {
        self.0.insert(byte, (width, value));
        self
    }

    pub fn get(&self, byte: usize) -> i64 {
        self.0.get(&byte).map_or(0, |field| field.1)
    }

    fn store(&self, order: ByteOrder, bytes: &mut [u8]) {
        for (&byte, &(width, value)) in &self.0 {
            let field = &mut bytes[byte - 1..][..width];
            field.copy_from_slice(&value.to_le_bytes()[..width]);
            if order == ByteOrder::Big {
                field.reverse();
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Positions past 240 lie in the extra headers.
    pub header: Fields,
    pub samples: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Segy {
    pub is_su: bool,
    pub order: ByteOrder,
    pub format: SampleFormat,
    pub text: Vec<u8>,
    /// Laid over the sample count and format code, which are filled in.
    pub binary: Fields,
    pub before_traces: Vec<u8>,
    pub extra_headers: usize,
    pub traces: Vec<Trace>,
    pub trailer: Vec<u8>,
}

impl Segy {
    /// A clean big-endian IEEE file.
    pub fn new(interval_us: i64, traces: impl IntoIterator<Item = Vec<f64>>) -> Self {
        let mut file = Self {
            is_su: false,
            order: ByteOrder::Big,
            format: SampleFormat::F32,
            text: vec![0x40; 3200],
            binary: Fields::default(),
            before_traces: Vec::new(),
            extra_headers: 0,
            traces: traces
                .into_iter()
                .map(|samples| Trace { samples, ..Trace::default() })
                .collect(),
            trailer: Vec::new(),
        };
        file.binary.set(3217, 2, interval_us);
        file.set_all(117, 2, interval_us);
        file
    }

    pub fn set_all(&mut self, byte: usize, width: usize, value: i64) -> &mut Self {
        self.change_all(byte, width, |_| value)
    }

    pub fn change_all(
        &mut self,
        byte: usize,
        width: usize,
        value: impl Fn(&Fields) -> i64,
    ) -> &mut Self {
        for Trace { header, .. } in &mut self.traces {
            let value = value(header);
            header.set(byte, width, value);
        }
        self
    }

    pub fn set_revision(&mut self, major: i64, minor: i64) -> &mut Fields {
        self.binary.set(3501, 1, major).set(3502, 1, minor)
    }

    pub fn samples(&self) -> Vec<Vec<f64>> {
        self.traces.iter().map(|trace| trace.samples.clone()).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if !self.is_su {
            bytes.clone_from(&self.text);
            bytes.resize(3600, 0);
            let samples = self.traces.first().map_or(0, |trace| trace.samples.len()) as i64;
            let mut filled_in = Fields::default();
            filled_in.set(3221, 2, samples).set(3225, 2, self.format as i64);
            filled_in.store(self.order, &mut bytes);
            self.binary.store(self.order, &mut bytes);
            bytes.extend(&self.before_traces);
        }
        for trace in &self.traces {
            let mut header = vec![0; 240 * (1 + self.extra_headers)];
            Fields::default()
                .set(115, 2, trace.samples.len() as i64)
                .store(self.order, &mut header);
            trace.header.store(self.order, &mut header);
            bytes.extend(header);
            for &value in &trace.samples {
                let mut word = [0; 8];
                self.format.encode(self.order, value, &mut word[..self.format.bytes()]);
                bytes.extend(&word[..self.format.bytes()]);
            }
        }
        bytes.extend(&self.trailer);
        bytes
    }
}

/// A .npy file, given the dictionary of its header.
pub fn npy(dictionary: &str, values: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{dictionary:117}\n");
    let mut bytes = [b"\x93NUMPY\x01\x00", &118_u16.to_le_bytes()[..], header.as_bytes()].concat();
    bytes.extend(values);
    bytes
}
