# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_ZEROSIM) += zerosim.o
zerosim-y += codec.o stride.o
zerosim-y += record.o share.o transfer.o writer.o ztier.o
zerosim-y += age.o batch.o dev.o fault.o frame.o huge.o image.o pgtable.o reclaim.o
zerosim-y += store.o stream.o

obj-$(CONFIG_ZEROSIM_KUNIT_TEST) += zerosim_kunit.o
