use leastwise_shell::Programs;

use crate::scratch::Scratch;

const RENDER: &str = r#"
version = 1

[render]
rest = "read"
flags = "-q|--quiet"
takes.write = "-o|--out"

[examples]
"render -qo out.pdf a.txt" = "write out.pdf; read a.txt"
"#;

#[test]
fn a_users_description_is_applied_however_the_file_was_saved() {
    for text in [RENDER.to_owned(), format!("\u{feff}{}", RENDER.replace('\n', "\r\n"))] {
        let mut programs = Programs::default();
        programs.add(&text).unwrap();
        let scratch = Scratch::with(&[]);
        let effects = scratch.effects_with("render --out=../x in --other", &programs);
        let found: Vec<_> =
            effects.iter().map(|effect| effect.action.summary(&scratch.work)).collect();
        assert_eq!(found, ["run render", "?", "write ../x", "read in"]);
    }
}

#[test]
fn a_faulty_description_says_what_is_wrong_and_adds_nothing() {
    for (from, to, hint) in [
        ("rest =", "rests =", "line 5: unknown field `rests`"),
        ("\"read\"", "\"reed\"", "line 5: unknown variant `reed`"),
        ("takes.write", "takes.wright", "in `render`: unknown variant `wright`"),
        ("-q|--quiet", "quiet", "`quiet` is not an option's name"),
        ("-q|--quiet", "-q -o", "`-o` is listed twice"),
        ("rest = \"read\"", "when = [{ any = \"-z\" }]", "`-z` is used but not listed"),
        ("version = 1", "version = 2", "only `version = 1`"),
        ("write out.pdf", "read out.pdf", "but gives \"write out.pdf; read a.txt\""),
    ] {
        let mut programs = Programs::default();
        let error = programs.add(&RENDER.replace(from, to)).unwrap_err();
        assert!(error.contains(hint), "{error}");
        assert_eq!(format!("{programs:?}"), format!("{:?}", Programs::default()));
    }
}
