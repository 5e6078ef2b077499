# SPDX-License-Identifier: GPL-2.0
TEST_GEN_PROGS := mm_econ_test

CFLAGS += -O2 -Wall $(KHDR_INCLUDES)

include ../lib.mk
