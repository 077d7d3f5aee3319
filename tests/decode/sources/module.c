char this_module[8] __attribute__((section(".gnu.linkonce.this_module"))) = "m";
void leaf(void);
int state;
#line 70 "/src/linux/drivers/disk.c"
void disk_work(void)
{
	leaf();
	state = 1;
}
