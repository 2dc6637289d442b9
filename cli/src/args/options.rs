//! A flag for each declared build option.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use trtfarm_core::options::syntax::Form;
use trtfarm_core::options::{Declared, Options};

/// `tune` has a `--precision` of its own.
#[derive(Clone, Default)]
pub struct DeclaredOptions<const WITH_PRECISION: bool = true>(pub Options);

fn declared(with_precision: bool) -> impl Iterator<Item = &'static Declared> {
    Options::DECLARED.iter().filter(move |option| with_precision || option.name != "precision")
}

fn flag(option: &'static Declared) -> Arg {
    // The value is tried here, so that a bad one is refused as any other flag's is.
    let checked =
        |word: &str| (option.set)(&mut Options::default(), word).map(|()| word.to_owned());
    let flag = Arg::new(option.name).long(option.flag()).help(option.help).value_parser(checked);
    match option.form {
        Form::Switch => flag.action(ArgAction::SetTrue).default_value(None),
        Form::Value => flag.value_name(option.value_name),
        Form::Table => {
            flag.value_name(option.value_name).action(ArgAction::Append).value_delimiter(',')
        }
        Form::List => flag
            .value_name(option.value_name)
            .action(ArgAction::Append)
            .value_delimiter(',')
            .allow_hyphen_values(true),
    }
}

impl<const WITH_PRECISION: bool> Args for DeclaredOptions<WITH_PRECISION> {
    fn augment_args(command: Command) -> Command {
        command.args(declared(WITH_PRECISION).map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const WITH_PRECISION: bool> FromArgMatches for DeclaredOptions<WITH_PRECISION> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Self::default();
        options.update_from_arg_matches(matches)?;
        Ok(options)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in declared(WITH_PRECISION) {
            for word in matches.get_many::<String>(option.name).into_iter().flatten() {
                (option.set)(&mut self.0, word).expect("its parser has accepted it");
            }
        }
        Ok(())
    }
}
