# For `dh --with symidx`.
use strict;
use warnings;
use Debian::Debhelper::Dh_Lib;

insert_before('dh_strip', 'dh_symidx');
add_command_options('dh_symidx', '--programs');

1;
