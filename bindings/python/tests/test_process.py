"""A live process."""

import subprocess

import symidx
from support import Case, command, program, sh


class Process(Case):
    def setUp(self):
        super().setUp()
        self.child = subprocess.Popen([program()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.addCleanup(self.child.__exit__, None, None, None)
        self.main = int(self.child.stdout.readline(), 16)
        self.target = f"pid:{self.child.pid}"
        self.space = symidx.open(self.target)

    def test_it_is_answered_as_the_command_does(self):
        # Short and long batches keep their answers differently.
        for count in 4, 600:
            queries = [*range(self.main, self.main + count), "main", "malloc", 8]
            answers = self.check_lookups(self.space, [self.target], queries)
            self.assertEqual((answers[0].symbol, answers[0].module), ("main", str(program())))
            self.assertEqual(answers[-1].reason, "unmapped")
        self.assertEqual(len(self.check_find(self.space, [self.target], "shapes::area")), 2)

    def test_its_threads_have_their_stacks(self):
        command("stack", "--json", self.target)
        (thread,) = symidx.stack(self.target)
        self.assertEqual((thread["tid"], thread["signal"], thread["truncated"]), (self.child.pid, None, False))
        self.assertIn("main", [frame["symbol"] for frame in thread["stack"]])
        self.assertRaisesRegex(symidx.Error, "no core", symidx.stack, program())

    def test_a_library_that_is_loaded_later_is_seen(self):
        sh("echo 'int plugged_in(void) { return 1; }' >plugin.c; cc -g -shared -fPIC plugin.c -o plugin.so")
        # The command indexes libc sooner than the unoptimized module would.
        command("lookup", self.target, "main")
        self.assertEqual(self.space.lookup("plugged_in").reason, "unknown_address")
        print("./plugin.so", file=self.child.stdin, flush=True)
        address = int(self.child.stdout.readline(), 16)
        self.assertEqual(self.space.lookup("plugged_in").address, address)
        self.assertEqual(self.space.lookup_batch([address])[0].frames[0].line, 1)
        self.assertEqual([match.address for match in self.space.find("plugged_*")], [address])

    def test_its_text_is_decoded(self):
        text = f"\t{self.main:x} [unknown] ([unknown])\n"
        decoded = command("decode", self.target, given=text.encode()).decode()
        self.assertIn("shapes.cc:", decoded)
        self.assertEqual(symidx.decode(text, self.target), decoded)

    def test_its_exit_is_a_miss_and_spares_earlier_answers(self):
        before = self.space.lookup_batch([self.main] * 600)[-1]
        self.child.communicate()
        (after,) = self.check_lookups(self.space, [self.target], [self.main])
        self.assertEqual((before.to_dict()["symbol"], after.reason), ("main", "process_exited"))
        for call in lambda: self.space.find("main"), lambda: symidx.decode("", self.target):
            with self.assertRaises(symidx.UnavailableError) as raised:
                call()
            self.assertEqual(raised.exception.reason, "process_exited")
