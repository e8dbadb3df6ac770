// about: a deleted widget is still the window's focus; a text now lies at its address, and a virtual call follows the letters
// build: c++ -g -O2 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: any
// lead: stale
// tier: core
#include <cstdio>
#include <cstring>

struct Widget {
    long box[4] = {};
    virtual void press(char key) { box[0] = key; }
    virtual ~Widget() = default; // @free
};

struct Window {
    Widget *focus = nullptr;
    char *title = nullptr;
    [[gnu::noipa]] void focus_on(Widget *widget) { focus = widget; } // @kept
    [[gnu::noipa]] void rename(const char *text) { title = std::strcpy(new char[40], text); }
    [[gnu::noipa]] void press(char key) { focus->press(key); } // @lead
};

[[gnu::noipa]] static void remove(Widget *widget) { delete widget; } // @free

int main()
{
    Window *window = new Window;
    Widget *field = new Widget; // @alloc
    window->focus_on(field);
    window->press('a');
    remove(field); // @free
    window->rename("Untitled document, not saved");
    window->press('b');
    std::puts(window->title);
}
