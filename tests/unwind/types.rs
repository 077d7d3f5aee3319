//! Type layouts, against what the compiler computes.

use crate::common::{SHAPES, assert_compiler_agrees, export_types, field_names, sandbox};
use symidx_test_support::Sandbox;

fn program() -> Sandbox {
    let sandbox = sandbox();
    sandbox.sh("cc -g shapes.c other.c -o program");
    sandbox
}

#[test]
fn offsets_equal_offsetof_in_every_form_of_dwarf() {
    let sandbox = program();
    let types = export_types(&sandbox, &format!("program {SHAPES}"));
    assert_eq!(types.len(), 5);
    assert_compiler_agrees(&sandbox, &types, "#include \"shapes.h\"", "cc", "");
    for flags in [
        "-gdwarf-2 -gstrict-dwarf",
        "-gdwarf-4 -gz",
        "-gdwarf-5 -gdwarf64",
        "-gdwarf-4 -fdebug-types-section",
        "-gdwarf-5 -fdebug-types-section",
        "-gdwarf-4 -gsplit-dwarf",
        "-gdwarf-5 -gsplit-dwarf",
        "-g -O2 -flto -rdynamic",
        "-g -r",
    ] {
        sandbox
            .sh(&format!("cc {flags} shapes.c other.c -o variant && symidx build variant {SHAPES} -o index"));
        assert_eq!(export_types(&sandbox, "index"), types, "{flags}");
    }
}

#[test]
fn nested_members_have_paths_and_anonymous_ones_lend_their_fields() {
    let shape = export_types(&program(), "program --type shape").remove(0);
    let expected = "kind origin origin.x origin.y radius width height visible layer bias \
        box box.corners box.corners[0][0] box.corners[0][0].x box.corners[0][0].y \
        box.mask box.mask.whole box.mask.bytes box.mask.parts box.mask.parts.low box.mask.parts.high \
        color names area rows next packed packed.first packed.narrow packed.straddles packed.wide packed.last \
        path path[0] path[0].x path[0].y";
    assert_eq!(field_names(&shape).join(" "), expected);
    for (name, spelling) in [
        ("origin", "point_t"),
        ("box", "struct {...}"),
        ("box.corners", "struct point[2][3]"),
        ("names", "const char *const *"),
        ("area", "int (*)()"),
        ("rows", "int (*)[4]"),
        ("path", "struct point[]"),
    ] {
        assert_eq!(
            shape["fields"][field_names(&shape).iter().position(|&field| field == name).unwrap()]["type"],
            spelling
        );
    }
}

#[test]
fn an_opaque_typedef_finds_its_struct_in_another_unit() {
    let sandbox = program();
    assert_eq!(field_names(&export_types(&sandbox, "program --type hidden_t")[0]), ["before", "secret"]);
    for name in ["nowhere_t", "nowhere"] {
        assert!(
            sandbox
                .fails(&format!("symidx build program --type {name}"))
                .contains("declared but never defined")
        );
    }
}

#[test]
fn an_unknown_name_lists_candidates() {
    let sandbox = program();
    for (name, first) in [
        ("shpae", "'struct shape'"),
        ("Unnamed", "'unnamed_t'"),
        ("union shape", "'struct shape'"),
        ("shape@elsewhere.c", "'struct shape'"),
    ] {
        let error = sandbox.fails(&format!("symidx build program --type point --type '{name}'"));
        assert!(error.contains(&format!("program: no type is named '{name}'")), "{error}");
        assert!(error.contains(&format!("candidates: {first}")), "{error}");
    }
    assert!(!sandbox.path("program.symidx").exists());
}

#[test]
fn an_ambiguous_name_lists_candidates_that_each_pick_one() {
    let sandbox = program();
    sandbox.write("local.c", "int f(void) { struct local { char a; } x = {0};\n{ struct local { int b[3]; } y = {{0}}; return x.a + y.b[0]; } }");
    sandbox.sh("cc -g shapes.c other.c local.c -o program");
    for (name, expected) in [("state", [4, 28]), ("twin", [1, 8]), ("local", [1, 12])] {
        let error = sandbox.fails(&format!("symidx build program --type {name}"));
        let candidates =
            error.split_once("is ambiguous; candidates: ").unwrap().1.split('\'').skip(1).step_by(2);
        let size = |candidate| {
            export_types(&sandbox, &format!("program --type '{candidate}'"))[0]["size"].as_u64().unwrap()
        };
        let mut sizes: Vec<_> = candidates.map(size).collect();
        sizes.sort();
        assert_eq!(sizes, expected, "{error}");
    }
    // Two units that agree are one answer.
    assert_eq!(export_types(&sandbox, "program --type point")[0]["size"], 4);
}

#[test]
fn a_missing_dwo_file_is_named() {
    let sandbox = sandbox();
    sandbox.sh("cc -g -gsplit-dwarf -c shapes.c && cc shapes.o -o program && rm shapes.dwo");
    assert!(sandbox.fails("symidx build program --type shape").contains("shapes.dwo"));
}
