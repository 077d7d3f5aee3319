module example

go 1.19

require symidx v0.0.0

replace symidx => ../../bindings/go
