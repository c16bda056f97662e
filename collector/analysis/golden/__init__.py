"""Works out where each dump lies in a larger array: from hints, from GM addresses, or from the values themselves."""
