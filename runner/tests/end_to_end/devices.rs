//! The lab's spare disks, as swap and as a home.

use crate::lab::Lab;

#[test]
#[ignore = "slow"]
fn devices_are_erased_only_when_named_twice_and_outlast_a_reboot() {
    let lab = Lab::patched();
    let setup = |flags: &str| lab.start(&format!("setup00000 lab sim {flags}")).end();
    setup("--home_device vdb").expect(2, "add --erase /dev/vdb");
    setup("--swap vda1 --erase vda1").expect(3, "in use");
    setup("--swap vdb --home_device vdb").expect(2, "two jobs");

    // Partitioning takes a program that the lab lacks, but the kernel can be told of 256 MiB.
    lab.shell("echo kept > note && sudo swapoff -a && sudo addpart /dev/vdc 1 2048 524288");
    setup("--mapper_device vdc1 --erase vdc1").expect(0, "");
    let overflow = lab.start("stress lab sim 2 1 --incompressible");
    overflow.end().expect(1, "under its thin swap");
    lab.succeed("exp00000 lab sim 2 1 -z --stock");
    lab.succeed("teardown lab sim");
    lab.shell("! grep swap /etc/fstab && ! sudo blkid --probe /dev/vdc");

    let both = "--home_device vdb --mapper_device vdc --swap_size 20G";
    setup(&format!("{both} --erase vdb vdc")).expect(0, "");
    lab.succeed("manual lab sim --reboot");
    setup(both).expect(0, "0sim-swap: already done");
    let home = lab.shell("cat note; findmnt --noheadings --output SOURCE --target .");
    assert_eq!(home, "kept\n/dev/vdb\n");
}
