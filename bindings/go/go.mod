module symidx

go 1.19
