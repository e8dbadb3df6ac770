// about: a loop fills one element more than a member array has, and changes the pointer of the string behind it
// build: c++ -g -O1 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: field-overflow block=72 offset=40 field=levels type=Mixer
// tier: wide
#include <cstdio>
#include <string>

struct Mixer {
    long channels = 4;
    double levels[4] = {};
    std::string label = "the mixer of the main hall";
    [[gnu::noipa]] void reset()
    {
        for (long channel = 0; channel <= channels; channel++)
            levels[channel] = 0.75 + channel; // @bad
    }
};

int main()
{
    Mixer *mixer = new Mixer; // @alloc
    mixer->reset();
    std::puts(mixer->label.c_str());
    delete mixer;
}
