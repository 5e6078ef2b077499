# SPDX-License-Identifier: GPL-2.0
TEST_GEN_PROGS := zerosim_test

CFLAGS += -O2 -Wall $(KHDR_INCLUDES)
LDLIBS += -lpthread

include ../lib.mk
