use crate::fixture::npy;
use echolith_formats::ArrayFile;
use std::fs;

fn values(file: &ArrayFile) -> Vec<f32> {
    let mut values = vec![0.0; file.count()];
    file.read(&mut values).unwrap();
    values
}

fn counting(count: u8) -> Vec<f32> {
    (0..count).map(f32::from).collect()
}

#[test]
fn npy_in_any_type_and_order_comes_back_in_c_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npy");
    let fortran = (0..24).map(|i| f64::from(i % 2 * 12 + i / 2 % 3 * 4 + i / 6));
    for bytes in [
        npy(
            "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 4), }",
            counting(24).into_iter().flat_map(f32::to_le_bytes),
        ),
        npy(
            "{'shape': (2L, 3L, 4L), 'fortran_order': True, 'descr': '>f8'}",
            fortran.flat_map(f64::to_be_bytes),
        ),
        npy("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3, 4), }", 0..24),
    ] {
        fs::write(&path, bytes).unwrap();
        let file = ArrayFile::open_npy(&path).unwrap();
        assert_eq!((file.shape(), values(&file)), (vec![2, 3, 4], counting(24)));
    }
}

#[test]
fn npy_that_is_not_a_plain_whole_array_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npy");
    for (dictionary, expected) in [
        ("{'descr': '<c8', 'fortran_order': False, 'shape': (2,), }", "\"<c8\""),
        ("{'descr': '<f4', 'fortran_order': False, 'shape': (), }", "no array"),
        (
            "{'descr': '<f4', 'fortran_order': False, 'shape': (100000, 100000, 99), }",
            "there are 16",
        ),
    ] {
        fs::write(&path, npy(dictionary, [0; 16])).unwrap();
        let message = format!("{:#}", ArrayFile::open_npy(&path).unwrap_err());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn rsf_takes_the_last_word_and_finds_its_data() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.rsf");
    let data: Vec<u8> = counting(6).into_iter().flat_map(f32::to_le_bytes).collect();
    fs::create_dir(folder.path().join("the data")).unwrap();
    fs::write(folder.path().join("the data/b@"), &data).unwrap();
    fs::write(folder.path().join("a.rsf@"), &data).unwrap();
    let history = "4.0\tsfspike\tit's/here:\tme@host\r\n\tn1=9 n2=2 d1=0.01 unit1=\"km\"\r\n\
                   \tin=\"gone@\"\r\n4.0\tsfwindow\r\n\tn1=3 n3=1 label1=\"True depth\"\r\n";
    for ending in [
        b"in=\"the data/b@\"".to_vec(),
        b"in=/another/machine/a.rsf@".to_vec(),
        [b"in=\"stdin\"\n\x0c\x0c\x04", &data[..]].concat(),
    ] {
        fs::write(&path, [history.as_bytes(), &ending].concat()).unwrap();
        let file = ArrayFile::open_rsf(&path).unwrap();
        assert_eq!((file.shape(), values(&file)), (vec![2, 3], counting(6)));
        assert_eq!(
            (file.axes[1].step, file.axes[1].label.as_deref()),
            (Some(0.01), Some("True depth"))
        );
    }
    fs::write(&path, history).unwrap();
    assert!(format!("{:#}", ArrayFile::open_rsf(&path).unwrap_err()).contains("gone@"));
}
